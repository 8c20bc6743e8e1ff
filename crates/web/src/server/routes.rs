//! What each address gives, but for `/metrics`.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use hopweave_model::{Diagnostic, as_text};
use hopweave_monitor::{History, JobReport, Period, Snapshot, now, parse_time, utc_text};
use serde_json::{Value, json};

use super::Shared;
use crate::live::{Place, Visit, job_page, live_text, notice_page, overview_page, place_page};

const HTML: &str = "text/html; charset=utf-8";
const JSON: &str = "application/json";
const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";
pub(super) const TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

const FILES: [(&str, &str, &str); 8] = [
    ("live/main.js", SCRIPT, include_str!("../../live/main.js")),
    ("live/map.js", SCRIPT, include_str!("../../live/map.js")),
    ("live/patch.js", SCRIPT, include_str!("../../live/patch.js")),
    ("live/plots.js", SCRIPT, include_str!("../../live/plots.js")),
    ("live/times.js", SCRIPT, include_str!("../../live/times.js")),
    ("live/live.css", STYLE, include_str!("../../live/live.css")),
    ("live/uPlot.js", SCRIPT, include_str!("../../live/vendor/uPlot.iife.min.js")),
    ("live/uPlot.css", STYLE, include_str!("../../live/vendor/uPlot.min.css")),
];

const PAGES: [&str; 4] = ["", "node", "port", "job"];
const ROUTES: &str = "ask for /, /node, /port, /job, /text, /metrics, /api/state, \
                      /api/history?name=PORT or /api/job?id=ID";

/// The events that a page shows for a time without a sample.
const EVENTS: usize = 100;

pub(super) struct Reply {
    pub status: StatusCode,
    pub kind: &'static str,
    pub body: String,
}

type Query = BTreeMap<String, String>;

fn time_in(query: &Query, key: &str) -> Result<Option<f64>, Diagnostic> {
    let text = query.get(key).filter(|text| !text.trim().is_empty());
    text.map(|text| parse_time(text, now())).transpose()
}

fn kept(history: &History) -> Result<String, Diagnostic> {
    Ok(history.span()?.map_or("the history is empty".into(), |span| {
        let [from, to] = [span.from, span.to].map(utc_text);
        format!("the history goes from {from} to {to}, with gaps where no monitor ran")
    }))
}

fn past(history: &History, time: f64) -> Result<Snapshot, Diagnostic> {
    match history.at(time)? {
        Some(snapshot) => Ok(snapshot),
        None => Err(Diagnostic::error(
            "history::no-sample",
            "no sample of that time is kept",
            kept(history)?,
        )),
    }
}

fn job(history: &History, id: &str, at: Option<f64>) -> Result<JobReport, Diagnostic> {
    // A link from a moment before the job began still leads to it.
    let by_then = at.map(|time| history.job(id, Some(time))).transpose()?.flatten();
    match by_then.map_or_else(|| history.job(id, None), |report| Ok(Some(report)))? {
        Some(report) => Ok(report),
        None => {
            let message = format!("no job {} is recorded", as_text(id));
            Err(Diagnostic::error("history::no-job", message, kept(history)?))
        }
    }
}

fn page(shared: &Shared, visit: &Visit) -> Result<String, Diagnostic> {
    let history = &shared.history;
    match visit.page {
        "" => overview_page(visit, history),
        "job" => Ok(job_page(visit, &job(history, visit.get("id"), visit.at)?)),
        _ => {
            let place = Place::find(&visit.snapshot.topology, history, visit.get("name"))?;
            Ok(place_page(visit, &place))
        }
    }
}

fn sentence(text: &str) -> String {
    let (first, rest) = text.split_at(text.ceil_char_boundary(1));
    format!("{}{rest}.", first.to_uppercase())
}

/// A page, or one that says why there is none.
fn page_or_notice(shared: &Shared, latest: &Snapshot, path: &str, query: &Query) -> Reply {
    let asked = time_in(query, "at").map(|at| at.filter(|&time| time < now()));
    let at = asked.clone().unwrap_or_default();
    // A job's page is about its whole run, which needs no sample of any one moment.
    let then = asked.and_then(|at| {
        at.filter(|_| path != "job").map(|time| past(&shared.history, time)).transpose()
    });
    let snapshot = then.as_ref().ok().and_then(Option::as_ref).unwrap_or(latest);
    let atlas = shared.atlas(&snapshot.topology);
    let visit = Visit { snapshot, atlas: &atlas, page: path, query, at, now: now() };
    let made = then.as_ref().map_err(Clone::clone).and_then(|_| page(shared, &visit));
    let notice = |error: Diagnostic| {
        let events =
            at.and_then(|time| shared.history.events(time, EVENTS).ok()).unwrap_or_default();
        notice_page(&visit, &sentence(&error.message), &sentence(&error.help), &events)
    };
    Reply { status: StatusCode::OK, kind: HTML, body: made.unwrap_or_else(notice) }
}

fn data(
    history: &History,
    latest: &Snapshot,
    path: &str,
    query: &Query,
) -> Result<Value, Diagnostic> {
    let get = |key: &str| query.get(key).map_or("", |value| value.trim());
    let at = time_in(query, "at")?;
    match path {
        "api/state" => {
            let then = at.map(|time| past(history, time)).transpose()?;
            Ok(json!(then.as_ref().unwrap_or(latest).view))
        }
        "api/history" => {
            let then = at.map(|time| history.at(time)).transpose()?.flatten();
            let place =
                Place::find(&then.as_ref().unwrap_or(latest).topology, history, get("name"))?;
            let period = Period {
                from: time_in(query, "from")?.unwrap_or(Period::ALL.from),
                to: time_in(query, "to")?.unwrap_or(Period::ALL.to),
            };
            Ok(json!({ "history": history.of_ports(&place.keys(get("end") == "far"), period)? }))
        }
        "api/job" => {
            let report = job(history, get("id"), at)?;
            let mut value = json!(report);
            value["history"] = json!(report.moments);
            Ok(value)
        }
        _ => Err(Diagnostic::error("server::route", "there is no such page", ROUTES)),
    }
}

pub(super) fn reply(shared: &Shared, latest: &Snapshot, path: &str, query: &Query) -> Reply {
    let path = path.trim_start_matches('/');
    let found = |kind, body| Reply { status: StatusCode::OK, kind, body };
    if let Some(&(_, kind, text)) = FILES.iter().find(|file| file.0 == path) {
        return found(kind, text.into());
    }
    if PAGES.contains(&path) {
        return page_or_notice(shared, latest, path, query);
    }
    if path == "text" {
        return found(TEXT, live_text(&latest.view));
    }
    match data(&shared.history, latest, path, query) {
        Ok(value) => found(JSON, value.to_string()),
        Err(error) => {
            let body = format!("{}: {}.\n", error.message, error.help);
            Reply { status: StatusCode::NOT_FOUND, kind: TEXT, body }
        }
    }
}
