//! `opensm.conf`, read byte for byte as OpenSM reads it. Nothing is forgiven that OpenSM does not
//! forgive, since the fabric runs on what OpenSM understood. A line that fails earns a warning.

use std::collections::BTreeMap;

use hopweave_model::{Diagnostic, listed};

use super::engines::is_engine;
use super::opensm_keys::{Kind, kind, meant_by};
use crate::{Format, Lines};

/// OpenSM reads a longer line in pieces of this many bytes, each as a line of its own.
const LINE: usize = 1022;

/// Starts the comment in which `sl plan` lists the SLs that are for jobs.
pub const JOBS_MARK: &str = "# hopweave: jobs take SLs ";

const MAX_WARNINGS: usize = 20;

/// What C's `isspace` takes.
const BLANKS: [char; 6] = [' ', '\t', '\n', '\r', '\x0b', '\x0c'];

pub(crate) fn recognise(text: &str) -> bool {
    let Some((key, value)) = text.split_once([' ', '\t']) else { return false };
    let key = key.to_lowercase();
    // Plain words such as `console` also start the lines of a banner.
    let is_telling =
        key.contains('_') || (["qos", "lmc", "guid"].contains(&&*key) && !value.contains(':'));
    is_telling && kind(&key).is_some()
}

/// The number that C's `strtoul` finds at the start of a text, in any base, and the text after it.
pub(super) fn leading_number(text: &str) -> (Option<u64>, &str) {
    let signed = text.trim_start_matches(BLANKS);
    let digits = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let hex = digits.strip_prefix("0x").or(digits.strip_prefix("0X"));
    let (radix, digits) = match hex.filter(|rest| rest.starts_with(|c: char| c.is_ascii_hexdigit()))
    {
        Some(rest) => (16, rest),
        None if digits.starts_with('0') => (8, digits),
        None => (10, digits),
    };
    let length = digits.find(|c: char| !c.is_digit(radix)).unwrap_or(digits.len());
    let Ok(number) = u64::from_str_radix(&digits[..length], radix) else { return (None, text) };
    let number = if signed.starts_with('-') { number.wrapping_neg() } else { number };
    (Some(number), &digits[length..])
}

fn whole_number(text: &str) -> Option<u64> {
    let (number, rest) = leading_number(text);
    number.filter(|_| rest.is_empty())
}

fn unquoted(value: &str) -> &str {
    let within = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    within('"').or(within('\'')).unwrap_or(value)
}

/// OpenSM's options. Of a repeated key, the last counts.
#[derive(Clone, Debug, Default)]
pub struct OpensmConf {
    /// What messages call the file.
    pub file: String,
    /// Lines that look meant to work, and do not.
    pub warnings: Vec<Diagnostic>,
    /// Whether an OpenSM on this machine runs with it, so that its paths hold here.
    pub is_in_use: bool,
    /// Whether it is for NVIDIA's OpenSM, where something beside the file has told.
    pub is_for_nvidia: Option<bool>,
    /// What follows [`JOBS_MARK`], where `sl plan` has written the QoS options.
    pub job_sls: Option<String>,
    /// Each value, and its line unless it comes from the command line.
    options: BTreeMap<String, (String, Option<u32>)>,
}

impl OpensmConf {
    /// Reads a file that the user has named. Refuses one that plainly holds something else.
    pub fn read(mut lines: Lines) -> Result<Self, Diagnostic> {
        let conf = Self::parse(lines.name(), lines.verbatim().unwrap_or_default());
        let has_options =
            !conf.warnings.is_empty() || conf.options.keys().any(|key| kind(key).is_some());
        let is_other = !has_options && lines.format()?.is_some();
        if is_other || lines.verbatim().is_none() {
            lines.expect(&[Format::OpensmConf], "OpenSM options", "opensm -c opensm.conf")?;
        }
        if lines.verbatim().is_none() {
            let message = "the options are larger than the limit of 1 MiB";
            return Err(Diagnostic::error("input::too-large", message, "give OpenSM's own file")
                .in_file(lines.name()));
        }
        Ok(conf)
    }

    /// Reads any bytes, as OpenSM would.
    pub fn parse(file: &str, bytes: &[u8]) -> Self {
        let mut conf = Self { file: file.to_owned(), ..Self::default() };
        if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
            conf.warn(
                1,
                "OpenSM reads no option from a file in UTF-16".into(),
                "save it as plain text",
            );
        }
        for (line, number) in bytes.split_inclusive(|&byte| byte == b'\n').zip(1..) {
            for (nth, piece) in line.chunks(LINE).enumerate() {
                let text = String::from_utf8_lossy(piece);
                if let Some(list) = text.strip_prefix(JOBS_MARK) {
                    conf.job_sls = Some(list.trim().to_owned());
                }
                let code = text.split(['#', '\0']).next().unwrap_or_default();
                if nth > 0 && !code.trim().is_empty() {
                    let message = format!("OpenSM cuts this line after {LINE} bytes");
                    conf.warn(number, message, "make it shorter");
                }
                if text.trim_end().contains('\r') {
                    let message = "OpenSM takes only a line feed for the end of a line";
                    conf.warn(number, message.into(), "save the file with Unix line ends");
                }
                let code = code.trim_start_matches([' ', '\t', '\n']);
                let (key, value) = code.split_once([' ', '\t', '\n']).unwrap_or((code, ""));
                if !key.trim().is_empty() {
                    conf.take(key, unquoted(value.trim_matches(BLANKS)), number);
                }
            }
        }
        conf
    }

    /// No message quotes a number or a flag's value, since those may be secret keys.
    fn take(&mut self, key: &str, value: &str, line: u32) {
        let kind = kind(key);
        // These come once for each SL, which stands before the value.
        let is_per_sl = key.starts_with("cc_ca_cong_setting_ccti_")
            || key == "cc_ca_cong_setting_trigger_threshold";
        let (name, value) = match value.split_once([' ', '\t']).filter(|_| is_per_sl) {
            Some((sl, rest)) => {
                (format!("{key} {}", leading_number(sl).0.unwrap_or(0)), rest.trim_start())
            }
            None => (key.to_owned(), value),
        };
        match kind {
            None => {
                if let Some(meant) = meant_by(key) {
                    let (how, help) = if key.starts_with('\u{feff}') {
                        ("after a byte order mark", "save the file without one".to_owned())
                    } else {
                        ("as it is spelt here", format!("write {meant}, a blank, and the value"))
                    };
                    self.warn(
                        line,
                        format!("OpenSM does not know {meant} {how}, and ignores the line"),
                        &help,
                    );
                }
            }
            Some(Kind::Flag) if value != "TRUE" => {
                let word = value.trim_matches(|c: char| !c.is_ascii_alphanumeric()).to_lowercase();
                if !["false", "0", "no", "off"].contains(&&*word) {
                    let message =
                        format!("{key} is off: OpenSM takes every value but TRUE for false");
                    self.warn(line, message, &format!("write {key} TRUE, in capitals"));
                }
            }
            Some(Kind::Number(bits)) => {
                let most = u64::MAX >> (64 - bits);
                if whole_number(value).is_none_or(|number| number > most) {
                    let message =
                        format!("OpenSM ignores this line: {key} takes a number of {bits} bits");
                    return self.warn(
                        line,
                        message,
                        "write it in decimal, or in hexadecimal after 0x",
                    );
                }
                if key == "lmc" && whole_number(value) > Some(7) {
                    self.warn(line, "OpenSM takes an LMC above 7 for 0".into(), "give 0 to 7");
                }
            }
            Some(_) => self.check_text(key, value, line),
        }
        self.options.insert(name, (value.to_owned(), Some(line)));
    }

    fn check_text(&mut self, key: &str, value: &str, line: u32) {
        if value == "(null)" {
            return;
        }
        if value.starts_with(['=', ':']) {
            let message = format!("OpenSM takes the sign after {key} for a part of its value");
            self.warn(line, message, &format!("write {key}, a blank, and the value"));
        } else if key == "routing_engine" {
            let unknown: Vec<_> =
                super::engines::names_in(value).filter(|name| !is_engine(name)).collect();
            if !unknown.is_empty() {
                let message = format!(
                    "OpenSM passes over an engine that it does not know: {}",
                    listed(unknown, 3)
                );
                self.warn(line, message, "letter case counts, as in ftree and torus-2QoS");
            }
        } else if let Some((message, help)) = super::qos_options::fault(key, value) {
            self.warn(line, message, help);
        }
    }

    fn warn(&mut self, line: u32, message: String, help: &str) {
        if self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(
                Diagnostic::warning("conf::no-effect", message, help).at(line).in_file(&self.file),
            );
        }
    }

    /// Sets an option as OpenSM's command line does.
    pub fn set(&mut self, key: &str, value: &str) {
        self.options.insert(key.to_owned(), (value.to_owned(), None));
    }

    /// How many keys it has.
    pub fn keys(&self) -> usize {
        self.options.len()
    }

    /// Whether a key stands in it, with any value.
    pub(super) fn has(&self, key: &str) -> bool {
        self.options.contains_key(key)
    }

    /// A key's value, unless it is absent or `(null)`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (value, _) = self.options.get(key)?;
        (!value.is_empty() && value != "(null)").then_some(value)
    }

    /// A key's value as a number, which is decimal unless it starts with `0x` or `0`.
    pub fn number(&self, key: &str) -> Option<u64> {
        whole_number(self.get(key)?)
    }

    /// The line of a key.
    pub fn line(&self, key: &str) -> Option<u32> {
        self.options.get(key)?.1
    }

    /// Whether a key is `TRUE`.
    pub fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some("TRUE")
    }

    /// The LMC that it sets.
    pub fn lmc(&self) -> Option<u8> {
        self.number("lmc").map(|lmc| if lmc > 7 { 0 } else { lmc as u8 })
    }
}
