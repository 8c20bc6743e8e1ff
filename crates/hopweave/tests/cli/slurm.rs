//! The files that `export` writes for Slurm.

use crate::assert_says;
use crate::bad_input::assert_refused;
use crate::run::Desk;
use crate::wiring::Wiring;

/// The lists of nodes, in order.
fn groups(text: &str) -> Vec<&str> {
    let mut groups =
        Vec::from_iter(text.lines().filter_map(|line| Some(line.split_once("Nodes=")?.1)));
    groups.sort();
    groups
}

#[test]
fn a_server_stays_with_its_group_whatever_happens_to_one_of_its_rails() {
    let desk = Desk::new();
    let whole = Wiring::of(&desk, "fat-tree:radix=12,rails=4");
    let wanted = ["node[01-06]", "node[07-12]", "node[13-18]"];
    for rail in 0..4 {
        let adapter = format!("node02 mlx5_{rail}");
        let mut damaged = [whole.clone(), whole.clone(), whole.clone(), whole.clone()];
        damaged[0].unplug(&adapter);
        damaged[1].unplug(&format!("leaf{:02}", 5 + rail));
        // Swapped with another rail of the same server, and with the same rail of another group.
        let others = [format!("node02 mlx5_{}", (rail + 1) % 4), format!("node15 mlx5_{rail}")];
        for (wiring, other) in damaged[2..].iter_mut().zip(others) {
            wiring.rename(&adapter, "swapped");
            wiring.rename(&other, &adapter);
            wiring.rename("swapped", &other);
        }
        for (at, wiring) in damaged.iter().enumerate() {
            wiring.write(&desk, "f");
            assert_eq!(groups(&desk.run("export f --format slurm").out), wanted, "{rail} {at}");
        }
    }
    let output = desk.run("export data/cases/23-adapter-missing.topo --format slurm");
    assert_eq!(groups(&output.out), ["wren[01-04]", "wren[05-08]"]);
}

#[test]
fn localhost_is_left_out_with_a_warning() {
    let output = Desk::new().run("export data/cases/25-localhost.topo --format slurm");
    assert_eq!(groups(&output.out), ["wren01", "wren[03-04]"]);
    assert_says(&output.err, &["warning", "localhost HCA-1"]);
}

#[test]
fn only_slurms_own_nodes_are_written_and_in_its_spelling() {
    let desk = Desk::new();
    let export = "export data/cases/base.topo --format slurm --nodes";
    desk.write("list", "$ sinfo -o %N\nNODELIST\nWREN[01,03]\nWREN09\n");
    desk.write(
        "slurm.conf",
        "NodeName=DEFAULT CPUs=4\nNodeName=n[1-2] NodeHostname=wren[02-03].site\n",
    );
    assert_eq!(groups(&desk.run(&format!("{export} wren[02-04]")).out), ["wren02", "wren[03-04]"]);
    assert_eq!(groups(&desk.run(&format!("{export} slurm.conf")).out), ["n1", "n2"]);
    let output = desk.run(&format!("{export} list"));
    assert_eq!(groups(&output.out), ["WREN01", "WREN03"]);
    assert_says(&output.err, &["the fabric lacks 1 node of Slurm's: WREN09"]);
    assert_refused(&desk, &format!("{export} wren[01-"), &["damaged"]);
}

#[test]
fn blocks_have_the_size_of_a_full_leaf() {
    let desk = Desk::new();
    let mut wiring = Wiring::of(&desk, "fat-tree:radix=12");
    [1, 2, 3, 4, 9, 15].iter().for_each(|host| _ = wiring.unplug(&format!("node{host:02} mlx5_0")));
    wiring.write(&desk, "f");
    let output = desk.run("export f --format slurm-block");
    assert!(output.out.ends_with("BlockSizes=6\n"));
    assert_says(&output.err, &["3 blocks under the base size", "--block-size 2"]);
    assert!(desk.run("export f --format slurm-block --block-size 2 --strict").code == 0);
    assert_says(&desk.run("export f --format slurm-block-yaml").out, &["block_sizes: - 6 blocks:"]);
}

#[test]
fn the_yaml_form_is_that_of_slurms_manual() {
    let desk = Desk::new();
    let mut wiring = Wiring::of(&desk, "data/cases/base.topo");
    wiring.rename("spine1", "spine");
    wiring.write(&desk, "f");
    let yaml = desk.run("export f --format slurm-yaml").out;
    let lines = yaml.lines().filter(|line| !line.starts_with('#'));
    assert!(lines.eq(desk.read("data/cases/38-topology.yaml").lines()), "{yaml}");
    assert_eq!(desk.json("inspect data/cases/38-topology.yaml", 0)["nodes"], 4);
    wiring.rename("leaf1", "null");
    wiring.write(&desk, "f");
    assert_says(&desk.run("export f --format slurm-yaml").out, &["- switch: \"null\""]);
}
