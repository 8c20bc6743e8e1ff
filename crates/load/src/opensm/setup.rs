//! Whether an OpenSM is set up for a change, and if not, the lines to set.

use std::path::{Path, PathBuf};

use hopweave_formats::{PLUGIN_ENGINE, PortClass, WEAVE_ENGINE};
use hopweave_model::{Diagnostic, Sl, Vl, listed};

use super::manager::settled;
use super::process::FLAGS;
use super::{Manager, PluginReport};

/// The option that a pilot retunes.
pub const MARKING_RATE: &str = "cc_sw_cong_setting_marking_rate";

impl Manager {
    /// A refusal whose remedy is these options and a restart.
    pub fn lines_to_set(&self, message: impl Into<String>, lines: &[(&str, String)]) -> Diagnostic {
        let is_overridden =
            |key| self.flags.contains_key(key) && lines.iter().any(|line| line.0 == key);
        let overriding = FLAGS.iter().filter(|flag| is_overridden(flag.key));
        let flags: Vec<_> =
            overriding.filter_map(|flag| Some(format!("-{}", flag.letter?))).collect();
        let flags = if flags.is_empty() {
            String::new()
        } else {
            format!(", take {} off its command line", listed(flags, 9))
        };
        let lines = listed(lines.iter().map(|(key, value)| format!("\"{key} {value}\"")), 9);
        let help = format!(
            "set {lines} in {}{flags}, and restart OpenSM once, with {}: a reload does not take \
             them",
            self.conf.file,
            self.restart_command()
        );
        Diagnostic::refusal("refused::opensm", message, help)
    }

    /// The engines to name after the one that reads the file: its present ones.
    fn engines_to_keep(&self) -> String {
        let engines = self.conf.engines();
        match (engines.listed(), engines.adaptive()) {
            (listed, _) if !listed.is_empty() => listed.join(","),
            (_, Some(default)) => default.to_owned(),
            // Upstream's default, minhop, can deadlock after any lost cable.
            _ => "ftree,nue".to_owned(),
        }
    }

    /// Refuses one that would ignore the file, or that could not take the fabric back. Returns the
    /// file.
    pub fn require_file(&self, wished: Option<&Path>) -> Result<PathBuf, Diagnostic> {
        if self.is_of_ufm {
            return Err(Diagnostic::refusal(
                "refused::foreign",
                "this OpenSM belongs to UFM, which writes its options itself",
                "hopweave pilot live advises, and changes nothing",
            ));
        }
        let engines = self.conf.engines();
        let own = self.lfts_file();
        let usual = self.usual_lfts_file();
        let file = wished.map(settled).or(own.clone()).unwrap_or(usual);
        let mut lines = vec![
            (
                "routing_engine",
                format!("{},{}", engines.file_engine().unwrap_or("file"), self.engines_to_keep()),
            ),
            ("lfts_file", file.display().to_string()),
        ];
        let mut faults = Vec::new();
        if engines.file_engine().is_none() {
            faults.push("its first engine is not file".to_owned());
        }
        if engines.first().is_none() {
            faults.push("it has no engine to fall back on".to_owned());
        }
        match own {
            None => faults.push("it has no lfts_file".to_owned()),
            Some(own) if own != file => faults.push(format!("it reads {}", own.display())),
            Some(_) => {}
        }
        if self.conf.is_on("use_ucast_cache") {
            faults.push("its unicast cache keeps it from reading the file again".into());
            lines.push(("use_ucast_cache", "FALSE".into()));
        }
        if faults.is_empty() {
            return Ok(file);
        }
        let message = format!(
            "OpenSM is not set up to take tables and give them back: {}",
            faults.join("; ")
        );
        let mut refusal = self.lines_to_set(message, &lines);
        refusal.help += "; for tables that outlast a sweep, run hopweave plugin instead";
        Err(refusal)
    }

    /// The options under which weave routes at every sweep.
    pub fn plugin_lines(&self) -> Vec<(&'static str, String)> {
        let mut plugins: Vec<_> =
            self.conf.get("event_plugin_name").unwrap_or_default().split_whitespace().collect();
        if !plugins.contains(&PLUGIN_ENGINE) {
            plugins.push(PLUGIN_ENGINE);
        }
        let mut lines = vec![
            ("event_plugin_name", plugins.join(" ")),
            ("routing_engine", format!("{WEAVE_ENGINE},{}", self.engines_to_keep())),
        ];
        if self.conf.is_on("use_ucast_cache") {
            lines.push(("use_ucast_cache", "FALSE".into()));
        }
        lines
    }

    /// The plugin's report, if weave is this OpenSM's engine. Refuses one that is set up for weave,
    /// and would not ask it.
    pub fn weave_engine(&self) -> Result<Option<PluginReport>, Diagnostic> {
        let report = self.plugin_report();
        let fault = match &report {
            Some(_) if self.conf.is_on("use_ucast_cache") => {
                "its unicast cache keeps it from asking weave again"
            }
            None if self.conf.engines().starts_with_weave() => {
                "it has not loaded libhopweave.so, which hopweave plugin builds"
            }
            _ => return Ok(report),
        };
        let message = format!("OpenSM is not set up to route with weave: {fault}");
        Err(self.lines_to_set(message, &self.plugin_lines()))
    }

    /// Refuses a file that another OpenSM reads too. That one would find no switch of its own
    /// there, and empty the tables of its whole subnet.
    pub fn require_own_file(&self, file: &Path) -> Result<(), Diagnostic> {
        let others = self.others_reading(file);
        if others.is_empty() {
            return Ok(());
        }
        let pids = listed(others.iter().map(|other| other.pid), 8);
        let error = Diagnostic::refusal(
            "refused::shared-file",
            format!(
                "another OpenSM ({pids}) reads this file too, and would lose every route of its \
                 subnet"
            ),
            "give each OpenSM a file of its own, with -U on its command line, and restart them; \
             on Debian, add -U /etc/opensm/hopweave-%I.dump to ExecStart with systemctl edit \
             --full opensm@.service",
        );
        Err(error.in_file(file.display()))
    }

    /// Refuses one whose switches route adaptively when it has the fabric.
    pub fn require_static(&self) -> Result<(), Diagnostic> {
        let engines = self.conf.engines();
        let Some(engine) = engines.adaptive() else { return Ok(()) };
        Err(Diagnostic::refusal(
            "refused::adaptive",
            format!("OpenSM routes adaptively, by {engine}, and static tables may well be slower"),
            "to replace it, give --replace-adaptive; hopweave trial measures the difference",
        ))
    }

    /// Refuses one that cannot give each path its SL, and each port its SL-to-VL table.
    pub fn require_plugin(&self) -> Result<(), Diagnostic> {
        let has_plugin = self.conf.engines().file_engine() == Some(PLUGIN_ENGINE)
            || self.plugin_report().is_some();
        if has_plugin && self.conf.is_on("qos") {
            return Ok(());
        }
        let mut lines = self.plugin_lines();
        lines.push(("qos", "TRUE".into()));
        Err(self.lines_to_set(
            "this plan needs SLs or SL-to-VL tables that OpenSM can install only with hopweave's \
             plugin",
            &lines,
        ))
    }

    /// Refuses an SL that is no lane of its own.
    pub fn require_lane(&self, sl: Sl) -> Result<(), Diagnostic> {
        let Some(tables) = self.conf.arbitration() else {
            return Err(self.lines_to_set("OpenSM reads no QoS policy", &[("qos", "TRUE".into())]));
        };
        let map = self.conf.sl2vl(PortClass::Switch);
        let vl = map.get(sl);
        if vl == map.get(Sl(0)) || vl == Vl::DROP || !tables.serves(vl) {
            return Err(Diagnostic::refusal(
                "refused::opensm",
                format!("SL {} has no working VL apart from that of SL 0", sl.0),
                "choose another; hopweave sl check shows the lanes",
            ));
        }
        Ok(())
    }

    /// The marking rate that it is set to. Refuses one without congestion control.
    pub fn marking_rate(&self) -> Result<u16, Diagnostic> {
        match self.conf.number(MARKING_RATE) {
            Some(rate) if self.conf.is_on("congestion_control") => Ok(rate as u16),
            _ => Err(Diagnostic::refusal(
                "refused::opensm",
                "OpenSM has no congestion control with a marking rate to retune",
                "hopweave tune-cc writes its options",
            )
            .in_file(&self.conf.file)),
        }
    }
}
