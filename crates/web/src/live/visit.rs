//! One request for a page: the moment that it asks about, and the links and lists that follow from
//! it. A link keeps the moment, so a reader who has gone back in time stays there.

use std::collections::BTreeMap;

use askama::Template;
use askama::filters::HtmlSafe;
use hopweave_monitor::{Event, Finding, Job, Kind, LinkView, Snapshot, utc_text};

use super::Atlas;
use super::text::{parties, percent};

/// What a list shows before it is opened: names in a line, and rows of a table or a tree.
const NAMES: usize = 6;
const BRANCHES: usize = 4;
pub(super) const ROWS: usize = 15;

/// The steps in time that a page offers, in seconds.
const STEPS: [(&str, f64); 8] = [
    ("−1 day", -86_400.0),
    ("−1 h", -3600.0),
    ("−10 min", -600.0),
    ("−1 min", -60.0),
    ("+1 min", 60.0),
    ("+10 min", 600.0),
    ("+1 h", 3600.0),
    ("+1 day", 86_400.0),
];

pub(crate) struct Visit<'a> {
    /// The present, or the moment asked for if that is kept.
    pub snapshot: &'a Snapshot,
    pub atlas: &'a Atlas,
    /// The page's path without its slash, and its parameters.
    pub page: &'a str,
    pub query: &'a BTreeMap<String, String>,
    /// The time asked for, unless that is the present.
    pub at: Option<f64>,
    pub now: f64,
}

pub(super) struct Piece {
    pub text: String,
    pub href: Option<String>,
}

/// Text with links in it.
#[derive(Template, Default)]
#[template(
    ext = "html",
    source = r#"{% for piece in pieces %}{% if let Some(href) = piece.href %}<a href="{{ href }}"
        {%- if href.starts_with("?") %} data-stay{% endif %}>{{ piece.text }}</a>
        {%- else %}{{ piece.text }}{% endif %}{% endfor %}"#
)]
pub(super) struct Rich {
    pieces: Vec<Piece>,
}

impl Rich {
    fn link(text: impl Into<String>, href: String) -> Self {
        Self { pieces: vec![Piece { text: text.into(), href: Some(href) }] }
    }

    fn push(&mut self, text: &str) {
        self.pieces.push(Piece { text: text.into(), href: None });
    }
}

/// A time. The script puts it into the reader's zone.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time data-at="{{ time }}">{{ self::utc_text(*time) }}</time>"#
)]
pub(super) struct When {
    time: f64,
}

#[derive(Template)]
#[template(path = "live/finding.html")]
pub(super) struct Card<'a> {
    visit: &'a Visit<'a>,
    finding: &'a Finding,
}

#[derive(Template)]
#[template(path = "live/events.html")]
pub(super) struct Events<'a> {
    visit: &'a Visit<'a>,
    events: &'a [Event],
    /// Whether there may be more than these.
    is_cut: bool,
}

impl HtmlSafe for Rich {}
impl HtmlSafe for When {}
impl HtmlSafe for Card<'_> {}
impl HtmlSafe for Events<'_> {}

fn address<'a>(page: &str, parameters: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    format!("{page}?{}", query.extend_pairs(parameters).finish())
}

impl<'a> Visit<'a> {
    pub fn get(&self, key: &str) -> &'a str {
        self.query.get(key).map_or("", |value| value.trim())
    }

    /// Another page, at the same moment.
    pub(super) fn href(&self, page: &str, parameters: &[(&str, &str)]) -> String {
        let at = self.at.map(|time| time.to_string());
        address(page, parameters.iter().copied().chain(at.as_deref().map(|at| ("at", at))))
    }

    /// This page, with one parameter set or taken out.
    pub(super) fn with(&self, key: &str, value: Option<&str>) -> String {
        let others = self.query.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        address("", others.filter(|other| other.0 != key).chain(value.map(|value| (key, value))))
    }

    /// The whole fabric at some time.
    pub(super) fn fabric_at(&self, time: &f64) -> String {
        format!("./?at={time}")
    }

    pub(super) fn steps(&self) -> Vec<(&'static str, String)> {
        let from = self.at.unwrap_or(self.now).floor();
        let steps = STEPS.iter().filter(|(_, seconds)| from + seconds < self.now);
        steps.map(|(label, by)| (*label, self.with("at", Some(&(from + by).to_string())))).collect()
    }

    pub(super) fn when(&self, time: &f64) -> When {
        When { time: *time }
    }

    pub(super) fn is_open(&self, list: &str) -> bool {
        self.get("open").split(' ').any(|open| open == list)
    }

    /// How many items of a list to show.
    pub(super) fn shown(&self, list: &str, usual: usize) -> usize {
        if self.is_open(list) { usize::MAX } else { usual }
    }

    fn opener(&self, list: &str, text: String) -> Rich {
        let open = format!("{} {list}", self.get("open"));
        Rich::link(text, self.with("open", Some(open.trim_start())))
    }

    /// The link that opens the rest of a list, if there is a rest.
    pub(super) fn more(&self, list: &str, count: usize, usual: usize) -> Rich {
        match count.saturating_sub(self.shown(list, usual)) {
            0 => Rich::default(),
            rest => self.opener(list, format!("and {rest} more")),
        }
    }

    pub(super) fn port_href(&self, link: &LinkView) -> String {
        self.href("port", &[("name", &format!("{}:{}", link.guid, link.port))])
    }

    pub(super) fn job_href(&self, title: &str) -> String {
        self.href("job", &[("id", Job::id_in(title))])
    }

    /// A text in which each switch, host and port is a link.
    pub(super) fn linked(&self, text: &str) -> Rich {
        // What has gone is no longer in the atlas, but its cable's name has it.
        let lost = self.snapshot.view.findings.iter();
        let lost = lost.filter(|finding| matches!(finding.kind, Kind::LinkDown | Kind::SwitchDown));
        let ends = lost.take(100).filter_map(|finding| finding.ports.first());
        let ends = ends.flat_map(|link| link.name.split(" -> "));
        let gone = Vec::from_iter(ends.filter_map(|end| Some(end.rsplit_once(" port ")?.0)));
        let piece = |(text, target): (&str, Option<(&str, String)>)| Piece {
            text: text.into(),
            href: target.map(|(page, name)| self.href(page, &[("name", &name)])),
        };
        Rich { pieces: self.atlas.split(text, &gone).into_iter().map(piece).collect() }
    }

    fn joined(&self, list: &str, items: &[String], item: impl Fn(&str) -> Rich) -> Rich {
        let mut rich = Rich::default();
        for (nth, name) in items.iter().take(self.shown(list, NAMES)).enumerate() {
            rich.push(if nth == 0 { "" } else { ", " });
            rich.pieces.extend(item(name).pieces);
        }
        rich.push(" ");
        rich.pieces.extend(self.more(list, items.len(), NAMES).pieces);
        rich
    }

    pub(super) fn nodes(&self, list: &str, names: &[String]) -> Rich {
        self.joined(list, names, |name| {
            Rich::link(name, self.href("node", &[("name", &self.atlas.handle(name))]))
        })
    }

    pub(super) fn jobs(&self, list: &str, titles: &[String]) -> Rich {
        self.joined(list, titles, |title| Rich::link(title, self.job_href(title)))
    }

    pub(super) fn card(&'a self, finding: &'a Finding) -> Card<'a> {
        Card { visit: self, finding }
    }

    pub(super) fn events(&'a self, events: &'a [Event], is_cut: bool) -> Events<'a> {
        Events { visit: self, events, is_cut }
    }
}

impl Card<'_> {
    fn list(&self, name: &str) -> String {
        format!("{}-{name}", self.finding.id)
    }

    fn parties(&self) -> Vec<(&'static str, Rich)> {
        let [hosts, jobs] = parties(self.finding);
        let list = |label: &str| self.list(&label.replace(' ', "-"));
        let hosts =
            hosts.into_iter().map(|(label, names)| (label, self.visit.nodes(&list(label), names)));
        let jobs =
            jobs.into_iter().map(|(label, titles)| (label, self.visit.jobs(&list(label), titles)));
        hosts.chain(jobs).collect()
    }

    /// The class of its note.
    fn tone(&self) -> &'static str {
        match self.finding.kind {
            Kind::Silent | Kind::SaturatedCounter => "plain",
            _ if !self.finding.is_certain => "",
            _ => "bad",
        }
    }
}

impl Events<'_> {
    /// An event's place among those of its time. With that time it names the event for good.
    fn place(&self, nth: usize) -> usize {
        let time = self.events[nth].time;
        self.events[..nth].iter().rev().take_while(|event| event.time == time).count()
    }

    fn more(&self) -> Rich {
        if self.is_cut && self.events.len() > ROWS && !self.visit.is_open("events") {
            return self.visit.opener("events", "and all earlier ones".into());
        }
        self.visit.more("events", self.events.len(), ROWS)
    }
}

#[derive(Template)]
#[template(path = "live/notice.html")]
struct Notice<'a> {
    visit: &'a Visit<'a>,
    headline: &'a str,
    text: &'a str,
    events: &'a [Event],
}

/// A page that says why there is nothing to show, with the events before that moment.
pub(crate) fn notice_page(visit: &Visit, headline: &str, text: &str, events: &[Event]) -> String {
    Notice { visit, headline, text, events }.to_string()
}
