use hopweave_formats::{Measurement, Method, Peer, read_bandwidths};

use crate::{as_pasted, for_each_seed, lines};

const RULE: &str = "-------------------------------------------------------------------------\n";

/// The layout of perftest's `ctx_print_test_info`, `BASIC_ADDR_FMT` and `REPORT_FMT`.
fn perftest(test: &str, is_client: bool, unit: &str, rows: &[(u64, f64)]) -> String {
    let depth = if is_client { " TX depth        : 128\n" } else { "" };
    let [local, remote] = if is_client { [5, 0x1a] } else { [0x1a, 5] };
    let address =
        |side, lid: u16| format!(" {side} address: LID {lid:#04x} QPN 0x00a7 PSN 0x1b2c3d\n");
    let row = |(bytes, rate): &(u64, f64)| {
        format!(
            " {bytes:<7}    5000             {:<7.2}            {rate:<7.2}\t\t   0.181234\n",
            rate + 1.0
        )
    };
    format!(
        "{RULE}                    {test} BW Test\n Dual-port       : OFF\t\tDevice         : mlx5_0\n\
         {depth}{RULE}{}{}{RULE} #bytes     #iterations    BW peak[{unit}]    BW average[{unit}]   \
         MsgRate[Mpps]\n{}{RULE}",
        address("local", local).repeat(2),
        address("remote", remote).repeat(2),
        String::from_iter(rows.iter().map(row))
    )
}

fn only(text: &str) -> Measurement {
    let (mut runs, warnings) = read_bandwidths(lines(text)).unwrap();
    assert_eq!((runs.len(), warnings), (1, vec![]), "{text}");
    runs.remove(0)
}

#[test]
fn perftest_gives_the_average_of_its_largest_messages_in_the_direction_of_the_data() {
    for_each_seed(|random| {
        let test = ["RDMA_Write", "Send", "RDMA_Read"][random.below(3)];
        let (unit, gbps) =
            [("Gb/sec", 1.0), ("MB/sec", 0.008388608), ("MiB/sec", 0.008388608)][random.below(3)];
        let rate = 1.0 + random.below(20_000) as f64;
        let text = perftest(test, random.below(2) == 0, unit, &[(2, 0.5), (1 << 20, rate)]);
        let run = only(&as_pasted(&text, random));
        let lids = if test == "RDMA_Read" { [0x1a, 5] } else { [5, 0x1a] };
        assert_eq!(run.ends, lids.map(Peer::Lid));
        assert_eq!(run.rate, Ok((Method::Perftest(1 << 20), rate * gbps)));
    });
}

#[test]
fn a_run_that_is_cut_off_or_of_another_kind_has_no_rate() {
    let whole = perftest("RDMA_Write", true, "Gb/sec", &[(65_536, 196.25)]);
    for length in whole.find("#bytes").unwrap()..whole.find("0.18").unwrap() {
        assert!(only(&whole[..length]).rate.is_err(), "{length}");
    }
    let both = perftest("RDMA_Write Bidirectional", true, "Gb/sec", &[(65_536, 390.0)]);
    let small = perftest("RDMA_Write", true, "Gb/sec", &[(64, 3.0)]);
    assert!(only(&both).rate.is_err() && only(&small).rate.is_err());
    let run = only("# hopweave probe: round 3 from a to b\nCouldn't connect to b:18515\n");
    assert_eq!((run.round, run.rate), (Some(3), Err("Couldn't connect to b:18515".into())));
}

#[test]
fn nccl_tests_of_each_age_give_the_bus_bandwidth_in_bits() {
    let ranks = "# nThread 1 nGpus 1 minBytes 8\n# Using devices\n\
                 #  Rank  0 Group  0 Pid   4711 on      wren1 device  0 [0000:07:00] NVIDIA A100\n\
                 #   Rank  1 Pid   4712 on      wren2 device  0 [0x07] NVIDIA A100\n\
                 wren1:4711:4790 [0] NCCL INFO NET/IB : Using [0]mlx5_3:1/IB [RO]; OOB ib0:10.0.0.1<0>\n";
    let ending = "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : 11.7\n";
    for (start, columns, cells) in [
        ("# Collective test starting: sendrecv_perf\n", "redop root", "sum -1"),
        ("", "redop", "sum"),
        ("", "redop", ""),
    ] {
        let text = format!(
            "{start}{ranks}# size count type {columns} time algbw busbw #wrong time algbw busbw\n\
             8 2 float {cells} 20.1 0.00 0.00 0 20.0 0.00 0.00 N/A\n\
             1073741824 268435456 float {cells} 45690 47.00 23.50 0 45000 48.00 24.00 N/A\n"
        );
        for_each_seed(|random| {
            let run = only(&as_pasted(&format!("{text}{ending}"), random));
            assert_eq!(run.ends, ["wren1 mlx5_3", "wren2"].map(|name| Peer::Named(name.into())));
            assert_eq!(run.rate, Ok((Method::Nccl(1 << 30), 188.0)));
        });
        assert!(only(&text).rate.is_err());
        assert!(only(&(text + &ending.replace("0 OK", "4 FAILED"))).rate.is_err());
    }
}
