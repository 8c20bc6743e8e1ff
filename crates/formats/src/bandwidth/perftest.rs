//! The output of `ib_write_bw`, `ib_send_bw` and `ib_read_bw`, from the client or the server.

use super::{Method, Outcome, Peer, excerpt};
use crate::cursor::Cursor;

/// Below perftest's default size, the rate is bound by the host's rate of messages.
const LEAST_BYTES: u64 = 65_536;

/// perftest's MB is 2^20 bytes, and later versions call it MiB.
const GBPS_PER_MIB: f64 = 8.0 * 1_048_576.0 / 1e9;

#[derive(Default)]
pub(super) struct Perftest {
    is_read: bool,
    is_bidirectional: bool,
    /// Only the client prints its TX depth.
    is_client: bool,
    /// The local and the remote LID. Each queue pair repeats them.
    lids: [Option<u64>; 2],
    is_mixed: bool,
    /// Once the heading is read: the Gb/s of one unit.
    unit: Option<f64>,
    /// The message size and the average rate of the row with the largest messages.
    best: Option<(u64, f64)>,
    complaint: Option<String>,
}

impl Perftest {
    /// From a banner such as `RDMA_Write BW Test`.
    pub fn starting(text: &str) -> Option<Self> {
        let mut words = text.split_whitespace().map(str::to_ascii_lowercase);
        let verb = words.next().filter(|v| v.starts_with("rdma_") || v.starts_with("send"))?;
        let words: Vec<_> = words.collect();
        let has = |word: &str| words.iter().any(|own| own == word);
        (has("bw") && words.last()? == "test").then(|| Self {
            is_read: verb == "rdma_read",
            is_bidirectional: has("bidirectional"),
            ..Self::default()
        })
    }

    pub fn read(&mut self, text: &str) {
        let lid = |side| {
            let mut cursor = Cursor(text);
            cursor.word(side)?;
            cursor.words("address : LID")?;
            cursor.hex()
        };
        for (known, side) in self.lids.iter_mut().zip(["local", "remote"]) {
            if let Some(lid) = lid(side) {
                self.is_mixed |= known.replace(lid).is_some_and(|earlier| earlier != lid);
            }
        }
        self.is_client |= Cursor(text).words("TX depth").is_some();
        let mut cursor = Cursor(text);
        if cursor.word("#bytes").is_some() {
            let is_bits = text.to_ascii_lowercase().contains("[gb/sec]");
            self.unit = Some(if is_bits { 1.0 } else { GBPS_PER_MIB });
        } else if let Some(unit) = self.unit {
            match row(text) {
                Some((bytes, rate)) if self.best.is_none_or(|(most, _)| bytes >= most) => {
                    self.best = Some((bytes, rate * unit));
                }
                None if text.starts_with(char::is_alphabetic) => {
                    self.complaint.get_or_insert_with(|| excerpt(text));
                }
                _ => {}
            }
        }
    }

    pub fn finish(self) -> Outcome {
        let lid = |lid: Option<u64>| u16::try_from(lid?).ok().filter(|&lid| lid > 0).map(Peer::Lid);
        let [local, remote] = self.lids.map(lid);
        // The client sends, except that it is the server's data which is read.
        let ends = local.zip(remote).filter(|_| !self.is_mixed).map(|(local, remote)| {
            if self.is_client == self.is_read { [remote, local] } else { [local, remote] }
        });
        let rate = match self.best {
            _ if self.is_bidirectional => Err("it gives the sum of two directions".into()),
            None => Err(self.complaint.unwrap_or("the output ends before its result".into())),
            Some((bytes, _)) if bytes < LEAST_BYTES => {
                Err(format!("messages of {bytes} bytes are too small to fill a link"))
            }
            Some((bytes, gbps)) => Ok((Method::Perftest(bytes), gbps)),
        };
        (ends, rate)
    }
}

/// The size and the average rate. The rate of messages must follow, or the row was cut off.
fn row(text: &str) -> Option<(u64, f64)> {
    let mut cells = text.split_whitespace();
    let bytes = cells.next()?.parse().ok()?;
    let numbers: Vec<f64> = cells.take(4).map_while(|cell| cell.parse().ok()).collect();
    let [_iterations, _peak, average, _messages] = numbers[..] else { return None };
    Some((bytes, average))
}
