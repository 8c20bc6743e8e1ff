//! Builds the plugin for the OpenSM of this machine.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use hopweave_load::{Manager, USUAL_OPTIONS, unwritable, write_file};
use hopweave_model::Diagnostic;
use serde::Serialize;

const SOURCE: &str = include_str!("../../plugin/hopweave.c");
const LIBRARY: &str = "libhopweave.so";

/// The first upstream release that takes engines from plugins.
const OLDEST: [u32; 3] = [3, 3, 22];

/// A plugin, and how to have OpenSM use it.
#[derive(Clone, Debug, Serialize)]
pub struct Built {
    /// The shared library.
    pub library: PathBuf,
    /// The program that it runs.
    pub program: PathBuf,
    /// The one version of OpenSM that loads it.
    pub opensm_version: String,
    /// OpenSM's file of options.
    pub options_file: String,
    /// The lines to set there.
    pub lines: Vec<String>,
    /// The command that restarts OpenSM.
    pub restart: String,
}

fn cannot_build(message: String, help: &str) -> Diagnostic {
    Diagnostic::error("plugin::build", message, help)
}

/// Runs the C compiler in a folder, and returns its output.
fn compile(folder: &Path, include: &Path, arguments: &str) -> Result<String, Diagnostic> {
    let help = "install a C compiler and OpenSM's headers: on Debian, gcc, libopensm-dev and \
                libibumad-dev; name headers in another place with --include";
    let mut cc = Command::new("cc");
    cc.current_dir(folder).env_remove("LD_PRELOAD").arg("-isystem").arg(include);
    let output = cc.args(arguments.split(' ')).output();
    let output = output.map_err(|error| cannot_build(format!("cannot run cc: {error}"), help))?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let error = said.lines().find(|line| line.contains("error")).unwrap_or(&said);
        return Err(cannot_build(format!("the plugin does not compile: {error}"), help));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The word after `OpenSM` in a text.
fn version_in(text: &str) -> Option<&str> {
    text.split("OpenSM ").nth(1)?.split(['"', ' ', '\n']).next()
}

/// The version that the OpenSM at hand prints.
fn version_of(manager: Option<&Manager>) -> Option<String> {
    let running = manager.map(|manager| format!("/proc/{}/exe", manager.pid));
    running.into_iter().chain(["opensm".into(), "/usr/sbin/opensm".into()]).find_map(|program| {
        let output =
            Command::new(program).arg("--version").env_remove("LD_PRELOAD").output().ok()?;
        version_in(&String::from_utf8_lossy(&output.stdout)).map(str::to_owned)
    })
}

/// Refuses headers that are not those of the OpenSM at hand, and an OpenSM that is not upstream's.
fn require_version(of_headers: &str, of_program: Option<&str>) -> Result<(), Diagnostic> {
    let refuse = |message, help| Err(Diagnostic::error("plugin::version", message, help));
    if let Some(of_program) = of_program.filter(|&version| version != of_headers) {
        let message = format!("OpenSM is {of_program}, and the headers are of {of_headers}");
        return refuse(message, "install the headers of that version, or name them with --include");
    }
    let numbers = of_headers.split(['.', '_', '-']).map_while(|number| number.parse().ok());
    let numbers: Vec<u32> = numbers.take(3).collect();
    // NVIDIA's OpenSM, from 4 up, gives LIDs to virtual ports, which the plugin cannot see.
    if numbers[..] < OLDEST[..] || numbers[0] != OLDEST[0] {
        let message = format!("the plugin needs upstream OpenSM 3.3.22 or later, not {of_headers}");
        return refuse(message, "use the file engine: hopweave apply --dry-run prints its lines");
    }
    Ok(())
}

/// Builds a plugin in `out` that runs `program`, against the headers in `include`. The lines to set
/// are for these `options`, or else for an OpenSM that runs here, or else for the usual file.
pub fn build_plugin(
    out: &Path,
    program: &Path,
    include: &Path,
    options: Option<&Path>,
) -> Result<Built, Diagnostic> {
    let absolute = |path| std::path::absolute(path).map_err(|error| unwritable(path, &error));
    let program = absolute(program)?;
    let include = absolute(include)?;
    let work = tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
    // Octal escapes keep any path a plain string.
    let bytes = program.as_os_str().as_bytes().iter();
    let escaped: String = bytes.map(|byte| format!("\\{byte:03o}")).collect();
    for (name, text) in [
        ("version.c", "#include <opensm/osm_version.h>\nOSM_VERSION\n".into()),
        ("hopweave.c", format!("#define HOPWEAVE_PROGRAM \"{escaped}\"\n#line 1\n{SOURCE}")),
    ] {
        let path = work.path().join(name);
        fs::write(&path, text).map_err(|error| unwritable(&path, &error))?;
    }

    let running = Manager::find(None)?.into_iter().next();
    let expanded = compile(work.path(), &include, "-E -P version.c")?;
    let opensm_version = version_in(&expanded).unwrap_or("an unknown version").to_owned();
    require_version(&opensm_version, version_of(running.as_ref()).as_deref())?;
    compile(work.path(), &include, &format!("-O2 -s -shared -fPIC hopweave.c -o {LIBRARY}"))?;
    let library = absolute(&out.join(LIBRARY))?;
    // A new file, since a running OpenSM has the old one mapped.
    write_file(&library, |out| out.write_all(&fs::read(work.path().join(LIBRARY))?))?;

    let usual = USUAL_OPTIONS.map(Path::new).into_iter().find(|path| path.exists());
    let manager = match (options, running) {
        (None, Some(running)) => running,
        _ => Manager::at_rest(options.or(usual).unwrap_or(USUAL_OPTIONS[0].as_ref()))?,
    };
    Ok(Built {
        library,
        program,
        opensm_version,
        lines: manager.plugin_lines().iter().map(|(key, value)| format!("{key} {value}")).collect(),
        restart: manager.restart_command(),
        options_file: manager.conf.file,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_upstream_opensm_with_its_own_headers_is_built_for() {
        assert!(require_version("3.3.23", Some("3.3.23")).is_ok());
        assert!(require_version("3.3.24_abc123", None).is_ok());
        for (headers, program) in
            [("3.3.23", Some("3.3.24")), ("3.3.21", None), ("5.19.0.MLNX", None), ("x", None)]
        {
            assert!(require_version(headers, program).is_err(), "{headers}");
        }
    }
}
