//! Times, as seconds since 1970: where they come from, and how people write them.

use std::sync::Arc;

use hopweave_model::Diagnostic;
use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

/// The system's time.
pub fn now() -> f64 {
    std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// What a monitor and all its sources tell the time by.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> f64 + Send + Sync>);

impl Clock {
    /// A clock that shows what this function returns.
    pub fn new(time: impl Fn() -> f64 + Send + Sync + 'static) -> Self {
        Self(Arc::new(time))
    }

    /// The system's clock.
    pub fn system() -> Self {
        Self::new(now)
    }

    /// The time.
    pub fn now(&self) -> f64 {
        (self.0)()
    }
}

fn timestamp(time: f64) -> Timestamp {
    Timestamp::from_second(time as i64).unwrap_or(Timestamp::UNIX_EPOCH)
}

/// The date and time of day in UTC.
pub fn utc_text(time: f64) -> String {
    timestamp(time).strftime("%F %T UTC").to_string()
}

/// The date and time of day in this machine's zone, which is named.
pub fn local_text(time: f64) -> String {
    timestamp(time).to_zoned_datetime(TimeZone::system()).strftime("%F %T %Z").to_string()
}

/// A length of time, to two units.
pub fn duration_text(seconds: f64) -> String {
    match seconds.round() as u64 {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ ..172_800 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} days {} h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// `14:00`, `2:30:15` or `2pm`.
fn time_of_day(text: &str) -> Option<Time> {
    let text = text.replace(' ', "");
    ["%H:%M:%S", "%H:%M", "%I:%M%p", "%I%p"]
        .iter()
        .find_map(|format| Time::strptime(format, &text).ok())
}

fn parse_in(text: &str, now: Timestamp, own_zone: TimeZone) -> Option<Timestamp> {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some(time);
    }
    let text = text.to_lowercase();
    // What is printed with the name of this machine's zone can be pasted.
    let (rest, last) = text.rsplit_once(' ').unwrap_or_default();
    let is_own_zone = || {
        let time = rest.parse::<DateTime>().ok()?.to_zoned_datetime(own_zone.clone()).ok()?;
        Some(time.strftime("%Z").to_string().eq_ignore_ascii_case(last))
    };
    let (text, zone) = match last {
        "utc" => (rest, TimeZone::UTC),
        _ if is_own_zone() == Some(true) => (rest, own_zone),
        _ => (&*text, own_zone),
    };
    let now = now.to_zoned_datetime(zone.clone());
    if text == "now" {
        return Some(now.timestamp());
    }
    if let Some(span) = text.parse::<Span>().ok().filter(|span| span.is_negative()) {
        return Some(now.checked_add(span).ok()?.timestamp());
    }
    let civil = if let Some(rest) = text.strip_prefix("yesterday") {
        now.date().yesterday().ok()?.to_datetime(time_of_day(rest.trim_start_matches(" at"))?)
    } else if let Some(rest) = text.strip_prefix("today") {
        now.date().to_datetime(time_of_day(rest.trim_start_matches(" at"))?)
    } else if let Some(time) = time_of_day(text) {
        let date = if time <= now.time() { now.date() } else { now.date().yesterday().ok()? };
        date.to_datetime(time)
    } else {
        text.parse().ok()?
    };
    Some(civil.to_zoned_datetime(zone).ok()?.timestamp())
}

/// A time as an administrator types it. Without a zone it is in this machine's.
pub fn parse_time(text: &str, now: f64) -> Result<f64, Diagnostic> {
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    // A small number is more likely an hour or a date than a time in 1970.
    let seconds = text.trim_start_matches('@').parse().ok();
    if let Some(seconds) = seconds.filter(|seconds| (1e8..1e11).contains(seconds)) {
        return Ok(seconds);
    }
    let parsed = parse_in(&text, timestamp(now), TimeZone::system());
    parsed.map(|time| time.as_millisecond() as f64 / 1e3).ok_or_else(|| {
        Diagnostic::error(
            "history::time",
            format!("\"{}\" is no time", hopweave_model::as_text(&text)),
            "write 14:00, \"yesterday 14:00\", \"2h ago\", \"2026-03-01 14:00\", \
             2026-03-01T13:00:00Z or seconds since 1970",
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_write_them() {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        // Ten in the morning there, on the day after the clocks went forward.
        let now = "2026-03-30T08:00:00Z".parse().unwrap();
        for (text, utc) in [
            ("now", "03-30T08:00:00"),
            ("9:30", "03-30T07:30:00"),
            ("14:00", "03-29T12:00:00"),
            ("Yesterday at 2pm", "03-29T12:00:00"),
            ("yesterday 01:00", "03-29T00:00:00"),
            ("today 07:15:30 UTC", "03-30T07:15:30"),
            ("90m ago", "03-30T06:30:00"),
            ("-2h", "03-30T06:00:00"),
            ("2026-03-01 14:00", "03-01T13:00:00"),
            ("2026-03-01T14:00:05", "03-01T13:00:05"),
            ("2026-03-01 14:00:00 CET", "03-01T13:00:00"),
            ("2026-03-01T14:00:00-05:00", "03-01T19:00:00"),
        ] {
            let time = parse_in(text, now, zone.clone()).map(|time| time.to_string());
            assert_eq!(time, Some(format!("2026-{utc}Z")), "{text}");
        }
        for text in ["", "14", "yesterday", "01/02/2026", "2h", "25:00", "2026-03-01 14:00 EST"] {
            assert_eq!(parse_in(text, now, zone.clone()), None, "{text}");
        }
    }
}
