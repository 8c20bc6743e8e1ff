//! The results of bandwidth tests between two hosts: perftest's output, nccl-tests', or CSV.

mod nccl;
mod perftest;
mod table;

use hopweave_model::{Diagnostic, as_text};

use self::nccl::Nccl;
use self::perftest::Perftest;
use crate::Lines;
use crate::cursor::Cursor;
use crate::notes::Notes;

/// The most runs in one file.
const MAX_RUNS: usize = 5_000_000;

/// How a result names a host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    /// By a node description, host name or port GUID.
    Named(String),
    /// By its base LID.
    Lid(u16),
}

impl std::fmt::Display for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Named(name) => f.write_str(&as_text(name)),
            Self::Lid(lid) => write!(f, "LID {lid}"),
        }
    }
}

/// How a rate was measured. Only rates of one method can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// One way, by means that the file does not tell.
    Given,
    /// One way, by perftest with messages of this many bytes.
    Perftest(u64),
    /// Both ways at once, by nccl-tests with buffers of this many bytes.
    Nccl(u64),
}

/// One run between two hosts.
#[derive(Clone, Debug, PartialEq)]
pub struct Measurement {
    /// The sender and the receiver of the data.
    pub ends: [Peer; 2],
    /// Its round, where the file tells.
    pub round: Option<u32>,
    /// The method and the rate in Gb/s, or why the run gives none.
    pub rate: Result<(Method, f64), String>,
    /// Where it starts in the file.
    pub line: u32,
}

/// The hosts of a run and its rate, as a tool's output shows them.
type Outcome = (Option<[Peer; 2]>, Result<(Method, f64), String>);

enum Tool {
    Perftest(Perftest),
    Nccl(Nccl),
}

impl Tool {
    /// The tool whose output starts with this line.
    fn starting(text: &str) -> Option<Self> {
        Perftest::starting(text).map(Self::Perftest).or(Nccl::starting(text).map(Self::Nccl))
    }
}

/// `# hopweave probe: round 3 from HOST to HOST`, which a script puts before a run's output.
fn label(text: &str) -> Option<(u32, [Peer; 2])> {
    let mut cursor = Cursor(text);
    cursor.words("# hopweave probe : round")?;
    let round = cursor.decimal()?;
    cursor.word("from")?;
    let rest = cursor.rest();
    let at = rest.to_ascii_lowercase().find(" to ")?;
    Some((round, [&rest[..at], &rest[at + 4..]].map(|name| Peer::Named(name.trim().to_owned()))))
}

/// The output of one run, being read.
#[derive(Default)]
struct Run {
    line: u32,
    label: Option<(u32, [Peer; 2])>,
    tool: Option<Tool>,
    /// The last words before the tool's banner, which say why a run did not start.
    complaint: Option<String>,
}

impl Run {
    fn finish(self, runs: &mut Vec<Measurement>, notes: &mut Notes) {
        let (ends, rate) = match self.tool {
            Some(Tool::Perftest(perftest)) => perftest.finish(),
            Some(Tool::Nccl(nccl)) => nccl.finish(),
            None if self.label.is_none() => return,
            None => (None, Err(self.complaint.unwrap_or("the run printed nothing".into()))),
        };
        let (round, labelled) = self.label.unzip();
        match labelled.or(ends) {
            Some(ends) => runs.push(Measurement { ends, round, rate, line: self.line }),
            None => notes.add("bandwidth::no-pair", self.line, || {
                let help = "it is left out; run each pair by itself, into a file of its own";
                ("this run does not show one pair of hosts".into(), help.into())
            }),
        }
    }
}

/// Reads every run in a file, with the file's warnings.
pub fn read_bandwidths(
    mut lines: Lines,
) -> Result<(Vec<Measurement>, Vec<Diagnostic>), Diagnostic> {
    let is_table = |text: &str| {
        let is_log = label(text).is_some() || Tool::starting(text).is_some();
        (is_log || table::recognise(text)).then_some(!is_log)
    };
    match lines.seek(is_table)? {
        Some(true) => table::read(&mut lines).map_err(|error| error.in_file(lines.name())),
        Some(false) => read_log(lines),
        None => {
            let help = "give the output of ib_write_bw or nccl-tests, or a CSV file with the \
                        header round,source,destination,gbps";
            let message = "found no result of a bandwidth test in this file";
            Err(Diagnostic::error("bandwidth::none", message, help).at(1).in_file(lines.name()))
        }
    }
}

fn read_log(mut lines: Lines) -> Result<(Vec<Measurement>, Vec<Diagnostic>), Diagnostic> {
    let mut runs = Vec::new();
    let mut notes = Notes::default();
    let mut run = Run::default();
    while let Some(line) = lines.next()? {
        let number = line.number;
        let text = line.text();
        let text = text.trim();
        if let Some(label) = label(text) {
            let next = Run { line: number, label: Some(label), ..Run::default() };
            std::mem::replace(&mut run, next).finish(&mut runs, &mut notes);
        } else if let Some(Tool::Nccl(nccl)) = &mut run.tool
            && nccl.is_in_banner()
        {
            nccl.read(text);
        } else if let Some(tool) = Tool::starting(text) {
            if run.tool.is_some() || run.label.is_none() {
                let next = Run { line: number, ..Run::default() };
                std::mem::replace(&mut run, next).finish(&mut runs, &mut notes);
            }
            run.tool = Some(tool);
        } else {
            match &mut run.tool {
                Some(Tool::Perftest(perftest)) => perftest.read(text),
                Some(Tool::Nccl(nccl)) => nccl.read(text),
                None if text.contains(char::is_alphabetic) => run.complaint = Some(excerpt(text)),
                None => {}
            }
        }
        if runs.len() > MAX_RUNS {
            let message = format!("the file has more than the limit of {MAX_RUNS} runs");
            let error = Diagnostic::error("input::too-large", message, "give one test's results");
            return Err(error.at(number).in_file(lines.name()));
        }
    }
    run.finish(&mut runs, &mut notes);
    Ok((runs, notes.finish(lines.name())))
}

/// The start of a line, as the reason for a failure.
fn excerpt(text: &str) -> String {
    as_text(&text.replace('\t', " ")).chars().take(120).collect()
}
