//! The loads of all ports over time.
//!
//! A frame holds one moment of every port of its *layout*. There are three levels: every sample,
//! means of 30, and means of 900. Each drops its oldest frames. A frame's own row has its first
//! ports and `parts` has the rest, a page at a time, so that one port costs one page of each frame.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hopweave_control::Load;
use hopweave_model::{Guid, PortId};
use rusqlite::{Connection, OptionalExtension, params};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Entry, Period};
use crate::{Key, Topology};

const SAMPLES: [u32; 3] = [1, 30, 900];

/// In a layout, a port is its GUID and number. In a frame it is busy, waiting and errors, in 16
/// bits each.
const KEY: usize = 9;
const CELL: usize = 6;
/// The ports of a part, which fill one page of 4 KiB.
const PART: usize = 670;
/// Parts of the time are in ten thousandths, and this is none.
const UNKNOWN: u16 = u16::MAX;
/// A frame stands for the time around it, up to this many times the pace of its neighbours.
const REACH: f64 = 2.5;

/// One port, or the worst of several, over some time that ends at `time`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Moment {
    /// In seconds since 1970.
    pub time: f64,
    /// The samples that it is the mean of.
    pub samples: u32,
    /// See [`Load`].
    pub busy: Option<f32>,
    /// See [`Load`].
    pub waiting: Option<f32>,
    /// Link errors.
    pub errors: u16,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    pub load: Load,
    pub errors: u16,
}

impl Cell {
    fn from_bytes(bytes: &[u8]) -> Self {
        let [busy, waiting, errors] =
            [0, 2, 4].map(|at| u16::from_le_bytes([bytes[at], bytes[at + 1]]));
        let part = |part: u16| (part != UNKNOWN).then(|| f32::from(part) / 1e4);
        Self { load: Load { busy: part(busy), waiting: part(waiting) }, errors }
    }
}

/// A weighted mean of the values that are known.
#[derive(Clone, Copy, Default)]
pub(super) struct Mean {
    sum: f32,
    weight: f32,
}

impl Mean {
    pub fn add(&mut self, value: Option<f32>, weight: f32) {
        if let Some(value) = value {
            self.sum += weight * value;
            self.weight += weight;
        }
    }

    pub fn get(self) -> Option<f32> {
        (self.weight > 0.0).then(|| self.sum / self.weight)
    }
}

/// One port over several samples.
#[derive(Clone, Copy, Default)]
pub(super) struct Sum {
    busy: Mean,
    waiting: Mean,
    pub errors: u64,
}

impl Sum {
    pub fn add(&mut self, load: Load, errors: u64, weight: f32) {
        self.busy.add(load.busy, weight);
        self.waiting.add(load.waiting, weight);
        self.errors = self.errors.saturating_add(errors);
    }

    pub fn load(self) -> Load {
        Load { busy: self.busy.get(), waiting: self.waiting.get() }
    }

    fn write(self, blob: &mut Vec<u8>) {
        for mean in [self.busy, self.waiting] {
            blob.extend(mean.get().map_or(UNKNOWN, |part| (1e4 * part + 0.5) as u16).to_le_bytes());
        }
        blob.extend((self.errors.min(u16::MAX.into()) as u16).to_le_bytes());
    }
}

/// The id in `parts`. Those of a level are in the order of their frames.
fn part_id(level: u8, number: i64, part: usize) -> i64 {
    i64::from(level) << 60 | number << 16 | part as i64
}

fn keys_of(blob: &[u8]) -> Vec<Key> {
    let key = |&[guid @ .., number]: &[u8; KEY]| (Guid(u64::from_le_bytes(guid)), number);
    blob.as_chunks().0.iter().map(key).collect()
}

pub(super) struct FrameWriter {
    bytes: u64,
    /// The layout's row, and its ports. It keeps those that have gone, since they mostly come back.
    layout: i64,
    keys: Vec<Key>,
    /// The cabling of the last frame, and its id of each port of the layout.
    topology: Option<Arc<Topology>>,
    ports: Vec<Option<PortId>>,
    /// For each level, the samples since its last frame and their sums.
    levels: [(u32, Vec<Sum>); 3],
}

impl FrameWriter {
    pub fn resume(connection: &Connection, bytes: u64) -> rusqlite::Result<Self> {
        let latest = "SELECT id, ports FROM layouts ORDER BY id DESC LIMIT 1";
        let row = |row: &rusqlite::Row| Ok((row.get(0)?, keys_of(row.get_ref(1)?.as_blob()?)));
        let (layout, keys) = connection.query_row(latest, [], row).optional()?.unwrap_or_default();
        Ok(Self {
            bytes,
            layout,
            keys,
            topology: None,
            ports: Vec::new(),
            levels: Default::default(),
        })
    }

    fn lay_out(
        &mut self,
        connection: &Connection,
        topology: &Arc<Topology>,
    ) -> rusqlite::Result<()> {
        let find =
            |&key: &Key| topology.find(key).filter(|&p| topology.fabric.port(p).peer.is_some());
        let stayed = self.keys.iter().filter_map(find).count();
        let mut is_new = 2 * stayed <= self.keys.len();
        if is_new {
            self.keys.clear();
            self.levels = Default::default();
        }
        let mut known = rustc_hash::FxHashSet::from_iter(self.keys.iter().copied());
        for key in topology.cabled().map(|port| topology.key(port)) {
            if known.insert(key) {
                self.keys.push(key);
                is_new = true;
            }
        }
        if is_new {
            let mut blob = Vec::new();
            for (guid, number) in &self.keys {
                blob.extend(guid.0.to_le_bytes());
                blob.push(*number);
            }
            let unused = "DELETE FROM layouts WHERE NOT EXISTS
                (SELECT 1 FROM frames WHERE layout = layouts.id)";
            connection.execute(unused, [])?;
            connection.execute("INSERT INTO layouts (ports) VALUES (?1)", [blob])?;
            self.layout = connection.last_insert_rowid();
        }
        self.ports = self.keys.iter().map(find).collect();
        self.topology = Some(topology.clone());
        Ok(())
    }

    /// The frames that each level keeps. Pages are never quite full, and the other tables need
    /// about an eighth of the room.
    fn kept(&self) -> i64 {
        let cells = CELL * self.keys.len();
        let frame = cells.next_multiple_of(64) * 5 / 4 + cells.min(4096) + 150;
        (self.bytes / 3 / frame as u64).max(2) as i64
    }

    fn add_frame(
        &self,
        connection: &Connection,
        level: u8,
        time: f64,
        blob: &[u8],
    ) -> rusqlite::Result<()> {
        let number: i64 = connection
            .prepare_cached("SELECT coalesce(max(number), 0) + 1 FROM frames WHERE level = ?1")?
            .query_row([level], |row| row.get(0))?;
        let first_kept = (number + 1 - self.kept()).max(0);
        connection
            .prepare_cached("DELETE FROM frames WHERE level = ?1 AND number < ?2")?
            .execute(params![level, first_kept])?;
        connection
            .prepare_cached("DELETE FROM parts WHERE id >= ?1 AND id < ?2")?
            .execute([part_id(level, 0, 0), part_id(level, first_kept, 0)])?;
        let mut parts = blob.chunks(PART * CELL);
        connection
            .prepare_cached("INSERT INTO frames VALUES (?1, ?2, ?3, ?4, ?5)")?
            .execute(params![level, number, time, self.layout, parts.next().unwrap_or_default()])?;
        let mut insert = connection.prepare_cached("INSERT INTO parts VALUES (?1, ?2)")?;
        for (part, cells) in (1..).zip(parts) {
            insert.execute(params![part_id(level, number, part), cells])?;
        }
        Ok(())
    }

    pub fn write(&mut self, connection: &Connection, entry: &Entry) -> rusqlite::Result<()> {
        let snapshot = entry.snapshot;
        if !self.topology.as_ref().is_some_and(|known| Arc::ptr_eq(known, &snapshot.topology)) {
            self.lay_out(connection, &snapshot.topology)?;
        }
        for (level, samples) in (0..).zip(SAMPLES) {
            let (count, sums) = &mut self.levels[usize::from(level)];
            sums.resize(self.ports.len(), Sum::default());
            for (sum, port) in sums.iter_mut().zip(&self.ports) {
                if let Some(port) = port {
                    sum.add(snapshot.loads[port.index()], entry.errors[port.index()], 1.0);
                }
            }
            *count += 1;
            if *count == samples {
                *count = 0;
                let mut blob = Vec::with_capacity(CELL * sums.len());
                for sum in sums.drain(..) {
                    sum.write(&mut blob);
                }
                self.add_frame(connection, level, snapshot.view.time, &blob)?;
            }
        }
        Ok(())
    }
}

/// A frame that is kept.
#[derive(Clone, Copy)]
pub(super) struct Stored {
    level: u8,
    number: i64,
    layout: i64,
    pub time: f64,
}

impl Stored {
    pub fn samples(self) -> u32 {
        SAMPLES[usize::from(self.level)]
    }
}

/// Up to `most` frames of one level within a period, from its start or its end.
fn of_level(
    connection: &Connection,
    level: u8,
    period: Period,
    (order, most): (&str, usize),
) -> rusqlite::Result<Vec<Stored>> {
    let mut query = connection.prepare_cached(&format!(
        "SELECT number, layout, time FROM frames WHERE level = ?1 AND time BETWEEN ?2 AND ?3
         ORDER BY time {order} LIMIT ?4"
    ))?;
    let stored = |row: &rusqlite::Row| {
        Ok(Stored { level, number: row.get(0)?, layout: row.get(1)?, time: row.get(2)? })
    };
    query.query_map(params![level, period.from, period.to, most as i64], stored)?.collect()
}

/// From the oldest frame to the newest, if there is any.
pub(super) fn span(connection: &Connection) -> rusqlite::Result<Option<Period>> {
    let mut times = Vec::new();
    for level in 0..3 {
        for order in ["ASC", "DESC"] {
            times.extend(
                of_level(connection, level, Period::ALL, (order, 1))?.iter().map(|own| own.time),
            );
        }
    }
    let from = times.iter().copied().reduce(f64::min);
    Ok(from.zip(times.into_iter().reduce(f64::max)).map(|(from, to)| Period { from, to }))
}

/// The finest frame that stands for a time. There is none for a time at which no monitor ran.
pub(super) fn at(connection: &Connection, time: f64) -> rusqlite::Result<Option<Stored>> {
    for level in 0..3 {
        let before = of_level(connection, level, Period { to: time, ..Period::ALL }, ("DESC", 3))?;
        let later = Period { from: time.next_up(), ..Period::ALL };
        let after = of_level(connection, level, later, ("ASC", 3))?;
        let times = Vec::from_iter(before.iter().rev().chain(&after).map(|frame| frame.time));
        let pace = times.windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::min).unwrap_or(0.0);
        // People give times to the second.
        let is_near = |frame: &&Stored| (frame.time - time).abs() <= REACH * pace + 1.0;
        let [last, next] = [&before, &after].map(|frames| frames.first().filter(is_near));
        // A sample stands until the next one, and a mean for the time before it.
        let found = if level == 0 { last.or(next) } else { next.or(last) };
        if found.is_some() || !before.is_empty() {
            return Ok(found.copied());
        }
    }
    Ok(None)
}

/// The frames that cover a period, the oldest first. Its end has the finest, up to `most` of each
/// level, and a coarser level counts only before the finer ones begin.
pub(super) fn within(
    connection: &Connection,
    mut period: Period,
    most: usize,
) -> rusqlite::Result<Vec<Stored>> {
    let mut frames = Vec::new();
    for level in 0..3 {
        let is_last = level == 2;
        let limit = if is_last { i32::MAX as usize } else { most };
        let own = of_level(connection, level, period, ("DESC", limit))?;
        if let Some(oldest) = own.last() {
            period.to = oldest.time.next_down();
        }
        let step = own.len().div_ceil(most).max(1);
        frames.extend(own.into_iter().step_by(step));
    }
    frames.reverse();
    Ok(frames)
}

/// Reads some ports from many frames.
pub(super) struct CellReader<'a> {
    connection: &'a Connection,
    keys: FxHashMap<Key, usize>,
    /// By layout and part: for each wanted port there, its places in the frame and among the keys.
    layouts: HashMap<i64, BTreeMap<usize, Vec<(usize, usize)>>>,
    cells: Vec<Cell>,
}

impl<'a> CellReader<'a> {
    pub fn new(connection: &'a Connection, keys: &[Key]) -> Self {
        Self {
            connection,
            keys: keys.iter().copied().zip(0..).collect(),
            layouts: HashMap::new(),
            cells: vec![Cell::default(); keys.len()],
        }
    }

    /// The ports of a frame.
    pub fn layout(connection: &Connection, frame: Stored) -> rusqlite::Result<Vec<Key>> {
        let ports = "SELECT ports FROM layouts WHERE id = ?1";
        connection.query_row(ports, [frame.layout], |row| Ok(keys_of(row.get_ref(0)?.as_blob()?)))
    }

    /// A cell for each key. That of a port which the frame lacks is unknown.
    pub fn read(&mut self, frame: Stored) -> rusqlite::Result<&[Cell]> {
        if !self.layouts.contains_key(&frame.layout) {
            let mut parts = BTreeMap::<_, Vec<_>>::new();
            for (place, key) in Self::layout(self.connection, frame)?.iter().enumerate() {
                if let Some(&nth) = self.keys.get(key) {
                    parts.entry(place / PART).or_default().push((place, nth));
                }
            }
            self.layouts.insert(frame.layout, parts);
        }
        self.cells.fill(Cell::default());
        let mut of_part =
            self.connection.prepare_cached("SELECT cells FROM parts WHERE id = ?1")?;
        // The frame's own row is asked only for what `parts` lacks. In format 1 that is all.
        let mut in_own_row = Vec::new();
        for (&part, places) in &self.layouts[&frame.layout] {
            let mut rows = of_part.query([part_id(frame.level, frame.number, part)])?;
            match rows.next()? {
                Some(row) => fill(&mut self.cells, places, row.get_ref(0)?.as_blob()?, part * PART),
                None => in_own_row.push(places),
            }
        }
        if !in_own_row.is_empty() {
            let own_row = "SELECT cells FROM frames WHERE level = ?1 AND number = ?2";
            self.connection.prepare_cached(own_row)?.query_row(
                params![frame.level, frame.number],
                |row| {
                    for places in in_own_row {
                        fill(&mut self.cells, places, row.get_ref(0)?.as_blob()?, 0);
                    }
                    Ok(())
                },
            )?;
        }
        Ok(&self.cells)
    }
}

/// Copies cells from a blob that begins with the port at `first`.
fn fill(cells: &mut [Cell], places: &[(usize, usize)], blob: &[u8], first: usize) {
    for &(place, nth) in places {
        let start = (place - first) * CELL;
        if let Some(bytes) = blob.get(start..start + CELL) {
            cells[nth] = Cell::from_bytes(bytes);
        }
    }
}
