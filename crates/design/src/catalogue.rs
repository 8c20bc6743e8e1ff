//! What parts cost and draw.

use std::path::Path;

use hopweave_formats::{Item, ItemKind, read_prices};
use hopweave_load::{open, read_text};
use hopweave_model::{Diagnostic, LinkType, as_text};
use serde::{Deserialize, Serialize};
use toml::Spanned;

/// The first is the default.
pub const CATALOGUES: [(&str, &str); 3] = [
    ("2022", include_str!("../catalogues/2022.toml")),
    ("2014", include_str!("../catalogues/2014.toml")),
    ("2008", include_str!("../catalogues/2008.toml")),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct File {
    #[serde(alias = "format_version")]
    format_version: Option<Spanned<u32>>,
    source: Option<String>,
    year: Option<u16>,
    currency: Option<String>,
    link: Option<Spanned<String>>,
    #[serde(default)]
    illustrative: bool,
    #[serde(alias = "part")]
    parts: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    kind: String,
    #[serde(default)]
    name: String,
    ports: Option<f64>,
    length: Option<f64>,
    price: Option<f64>,
    #[serde(alias = "price_per_port")]
    price_per_port: Option<f64>,
    #[serde(alias = "price_per_metre", alias = "price-per-meter")]
    price_per_metre: Option<f64>,
    watts: Option<f64>,
    #[serde(alias = "watts_per_port")]
    watts_per_port: Option<f64>,
}

/// A list of parts.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Catalogue {
    /// Columns of a price list that were not read.
    #[serde(skip)]
    pub warning: Option<Diagnostic>,
    /// Where its prices come from.
    pub source: String,
    /// When.
    pub year: Option<u16>,
    /// Empty if it does not say.
    pub currency: String,
    /// The links that its parts make.
    pub link: Option<LinkType>,
    /// Whether its figures are unverified, and so no basis for a purchase.
    pub illustrative: bool,
    #[serde(skip)]
    items: Vec<Item>,
}

/// One part in one size, and how many are needed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Purchase {
    /// `switch`, `copper` or `optical`.
    pub kind: &'static str,
    /// As in the catalogue.
    pub name: String,
    /// A switch's ports, or a cable's length in metres.
    pub size: f64,
    /// The number bought.
    pub count: u64,
    /// The price of one.
    pub price: f64,
    /// The power of one.
    pub watts: f64,
}

fn items_of(text: &str) -> Result<Catalogue, Diagnostic> {
    let line = |at: usize| 1 + text[..at].matches('\n').count() as u32;
    let refuse = |at, message: &str, help| {
        Diagnostic::error("catalogue::invalid", message, help).at(line(at))
    };
    let example = "start each part with [[part]], then such as kind = \"switch\", ports = 40 and \
                   price = 9000";
    let file: File = toml::from_str(text).map_err(|error| {
        refuse(error.span().map_or(0, |span| span.start), error.message(), example)
    })?;
    if let Some(version) = file.format_version.filter(|version| *version.get_ref() != 1) {
        return Err(refuse(
            version.span().start,
            "this release reads catalogues up to format 1",
            "upgrade hopweave",
        ));
    }
    let item = |entry: &Spanned<Entry>| {
        let Entry {
            ref kind,
            ref name,
            ports,
            length,
            price,
            price_per_port,
            price_per_metre,
            watts,
            watts_per_port,
        } = *entry.get_ref();
        Item::new(
            kind,
            name,
            [ports, length, price, price_per_port, price_per_metre, watts, watts_per_port],
        )
        .map_err(|error| error.at(line(entry.span().start)))
    };
    let link = file.link.map(|link| {
        LinkType::parse(link.get_ref()).ok_or_else(|| {
            refuse(link.span().start, "this is no link type", "give one such as HDR or 2xNDR")
        })
    });
    let [source, currency] =
        [file.source, file.currency].map(|text| as_text(&text.unwrap_or_default()).into_owned());
    Ok(Catalogue {
        source,
        year: file.year,
        currency,
        link: link.transpose()?,
        illustrative: file.illustrative,
        warning: None,
        items: file.parts.iter().map(item).collect::<Result<_, _>>()?,
    })
}

impl Catalogue {
    /// A file in TOML or CSV, or else a built-in one by its year.
    pub fn load(path: &Path) -> Result<Self, Diagnostic> {
        let read =
            || match CATALOGUES.iter().find(|(name, _)| path == Path::new(name) && !path.is_file())
            {
                Some((_, text)) => items_of(text),
                None if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("toml")) => {
                    items_of(&read_text(path)?)
                }
                None => {
                    let (items, warning) = read_prices(open(path)?)?;
                    Ok(Self { items, warning, ..Self::default() })
                }
            };
        let mut catalogue = read().map_err(|error| error.in_file(path.display()))?;
        if catalogue.source.is_empty() {
            catalogue.source = as_text(&path.to_string_lossy()).into_owned();
        }
        match [true, false].map(|is_switch| {
            catalogue.items.iter().any(|item| (item.kind == ItemKind::Switch) == is_switch)
        }) {
            [true, true] => Ok(catalogue),
            [has_switch, _] => {
                let message =
                    format!("the catalogue has no {}", if has_switch { "cable" } else { "switch" });
                Err(Diagnostic::error(
                    "catalogue::incomplete",
                    message,
                    "give it parts of the kind switch, and of copper or optical",
                )
                .at(1)
                .in_file(path.display()))
            }
        }
    }

    /// Whether it says what its switches draw.
    pub(crate) fn has_watts(&self) -> bool {
        self.items.iter().all(|item| item.kind != ItemKind::Switch || item.watts != [0.0; 2])
    }

    /// The catalogue with optical cables this many times as dear.
    pub fn with_optics_times(mut self, factor: f64) -> Self {
        self.items
            .iter_mut()
            .filter(|item| item.kind == ItemKind::Optical)
            .for_each(|item| item.price = item.price.map(|price| factor * price));
        self
    }

    /// The cheapest part of at least this size, or else the largest there is. One that is made to
    /// measure comes as `wished`.
    fn cheapest(&self, is_switch: bool, least: f64, wished: f64, count: u64) -> Purchase {
        let offers =
            self.items.iter().filter(|item| (item.kind == ItemKind::Switch) == is_switch).map(
                |item| {
                    let size = if item.price[1] > 0.0 { wished.min(item.size) } else { item.size };
                    (size.min(least), (item.price[0] + item.price[1] * size).max(0.0), size, item)
                },
            );
        let best = offers
            .min_by(|a, b| b.0.total_cmp(&a.0).then(a.1.total_cmp(&b.1)).then(a.2.total_cmp(&b.2)));
        let (_, price, size, item) = best.expect("a catalogue has both kinds");
        let kind = ["switch", "copper", "optical"][item.kind as usize];
        Purchase {
            kind,
            name: item.name.clone(),
            size,
            count,
            price,
            watts: item.watts[0] + if is_switch { item.watts[1] * size } else { 0.0 },
        }
    }

    /// The switch for this many ports in use. One that is priced by the port has `paid` of them.
    pub(crate) fn switch(&self, used: usize, paid: usize, count: u64) -> Purchase {
        self.cheapest(true, used as f64, paid as f64, count)
    }

    /// The cable for this many decimetres. One that is priced by the metre comes in whole metres.
    pub(crate) fn cable(&self, dm: u32, count: u64) -> Purchase {
        self.cheapest(false, f64::from(dm) / 10.0, dm.div_ceil(10).into(), count)
    }
}
