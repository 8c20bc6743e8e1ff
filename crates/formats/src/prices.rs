//! A price list as CSV: one part to a row.

use hopweave_model::{Diagnostic, as_text};

use crate::Lines;
use crate::sheet::{self, Column};

const COLUMNS: [Column; 9] = [
    &["kind", "type"],
    &["price", "cost", "unitprice"],
    &["name", "part", "description"],
    &["ports", "radix"],
    &["length", "lengthm", "length(m)", "metres", "meters"],
    &["priceperport"],
    &["pricepermetre", "pricepermeter"],
    &["watts", "power", "power(w)"],
    &["wattsperport"],
];

/// The most parts in one list.
const MAX_ITEMS: usize = 10_000;

/// What a part is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they say what they are")]
pub enum ItemKind {
    Switch,
    Copper,
    Optical,
}

/// One part that is sold.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    /// What it is.
    pub kind: ItemKind,
    /// For the bill of materials.
    pub name: String,
    /// A switch's ports, or a cable's metres. One that is priced by those comes in any size up to
    /// this.
    pub size: f64,
    /// For one, and for each of its ports or metres.
    pub price: [f64; 2],
    /// For one, and for each of its ports.
    pub watts: [f64; 2],
}

/// A number as a spreadsheet shows it, with a currency or unit, a decimal comma, an exponent, or
/// marks between thousands.
fn number(column: &str, cell: &str) -> Result<Option<f64>, Diagnostic> {
    let refuse = |why: &str| {
        Diagnostic::error(
            "catalogue::number",
            format!("the {column} \"{cell}\" {why}"),
            "write a plain number such as 14280 or 2.5",
        )
    };
    let ambiguous = || refuse("is ambiguous: its mark could be for thousands or decimals");
    let unreadable = || refuse("is not a number below 1e12");
    let lower = cell.to_lowercase().replace([' ', '\u{a0}', '\u{202f}', '\''], "");
    // Before an exponent, a mark is always the decimal one.
    if let (true, Ok(value)) = (lower.contains('e'), lower.replace(',', ".").parse::<f64>()) {
        return (value.abs() < 1e12).then_some(Some(value)).ok_or_else(unreadable);
    }
    let is_part = |c: char| c.is_ascii_digit() || ".,-".contains(c);
    let text = lower.trim_matches(|c| !is_part(c));
    let unit = lower.replace(is_part, "");
    let units: &[&str] = match column {
        "length" => &["m"],
        "ports" => &[],
        _ if column.starts_with("watts") => &["w"],
        _ => &["$", "us$", "usd", "£", "gbp", "€", "eur", "¥", "jpy", "cny", "chf", "\u{fffd}"],
    };
    if cell.is_empty() {
        return Ok(None);
    } else if !unit.is_empty() && !units.contains(&&*unit) {
        return Err(refuse("is not a number of its unit"));
    }
    let last = text.rfind(['.', ',']);
    let marks = Vec::from_iter(text.matches(['.', ',']));
    let may_group = last.is_some_and(|at| {
        text.len() - at == 4
            && (1..=3).contains(&text.trim_start_matches('-').find(['.', ',']).unwrap_or(0))
            && !text.starts_with('0')
    });
    let decimal = match (&marks[..], &*unit) {
        ([first, .., last], _) if first == last => None,
        ([","], "$" | "us$" | "£") if may_group => None,
        ([","], _) | (["."], "€" | "eur" | "\u{fffd}") if may_group => return Err(ambiguous()),
        // A fitted price for each port or metre may have three decimals, but hardly that of a part.
        (["."], "") if may_group && column == "price" => return Err(ambiguous()),
        _ => last,
    };
    let (whole, part) = decimal.map_or((text, ""), |at| (&text[..at], &text[at + 1..]));
    let is_grouped = whole.split(['.', ',']).skip(1).all(|group| group.len() == 3);
    let value = format!("{}.{part}", whole.replace(['.', ','], ""))
        .parse::<f64>()
        .ok()
        .filter(|value| is_grouped && value.abs() < 1e12);
    value.map(Some).ok_or_else(unreadable)
}

impl Item {
    /// From its kind and name; and its ports, length, price, price for each port and metre, watts,
    /// and watts for each port.
    pub fn new(
        kind: &str,
        name: &str,
        [ports, length, price, per_port, per_metre, watts, watts_per_port]: [Option<f64>; 7],
    ) -> Result<Self, Diagnostic> {
        let refuse =
            |message: String, help| Err(Diagnostic::error("catalogue::part", message, help));
        let (kind, size, each, need) = match &*kind.to_lowercase() {
            "switch" => (ItemKind::Switch, ports, per_port, "give its ports, or a price-per-port"),
            "copper" | "dac" => (
                ItemKind::Copper,
                length,
                per_metre,
                "give its length in metres, or a price-per-metre",
            ),
            "optical" | "aoc" => (
                ItemKind::Optical,
                length,
                per_metre,
                "give its length in metres, or a price-per-metre",
            ),
            _ => {
                return refuse(
                    format!("there is no kind \"{kind}\""),
                    "give switch, copper or optical",
                );
            }
        };
        // A fitted line may start below zero.
        let numbers = [
            size,
            each,
            watts,
            watts_per_port,
            price.map(|price| if each.is_some() { price.abs() } else { price }),
        ];
        if !numbers.iter().flatten().all(|number| (0.0..1e12).contains(number)) || size == Some(0.0)
        {
            return refuse(
                "this part has a number below zero or above 1e12, or a size of zero".into(),
                "correct it",
            );
        } else if let Some(watts) =
            watts.filter(|&watts| kind != ItemKind::Switch && watts >= 100.0)
        {
            return refuse(
                format!("no cable draws {watts} W"),
                "see whether a comma has split its price",
            );
        } else if price.or(each).is_none() {
            return refuse("this part has no price".into(), "give one, or take the part out");
        } else if size.is_none() && each.is_none_or(|each| each == 0.0) {
            return refuse("this part has no size".into(), need);
        }
        let name = if name.is_empty() {
            format!("{kind:?}").to_lowercase()
        } else {
            as_text(name).into_owned()
        };
        Ok(Self {
            kind,
            name,
            size: size.unwrap_or(f64::INFINITY),
            price: [price, each].map(Option::unwrap_or_default),
            watts: [watts, watts_per_port].map(Option::unwrap_or_default),
        })
    }
}

/// Reads the parts, and warns of columns that were not read.
pub fn read_prices(mut lines: Lines) -> Result<(Vec<Item>, Option<Diagnostic>), Diagnostic> {
    let mut items = Vec::new();
    let read = sheet::read(
        &mut lines,
        COLUMNS,
        2,
        &["price"],
        |_, [kind, price, name, ports, length, per_port, per_metre, watts, watts_per_port]| {
            let cells = [
                ("ports", ports),
                ("length", length),
                ("price", price),
                ("price-per-port", per_port),
                ("price-per-metre", per_metre),
                ("watts", watts),
                ("watts-per-port", watts_per_port),
            ];
            let mut numbers = [None; 7];
            for (place, (column, cell)) in numbers.iter_mut().zip(cells) {
                *place = number(column, cell)?;
            }
            if items.len() == MAX_ITEMS {
                return Err(Diagnostic::error(
                    "input::too-large",
                    format!("the list has more than the limit of {MAX_ITEMS} parts"),
                    "keep those of one generation",
                ));
            }
            Item::new(kind, name, numbers).map(|item| items.push(item))
        },
    );
    read.map(|warning| (items, warning)).map_err(|error| error.in_file(lines.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prices_read_as_spreadsheets_show_them_or_are_called_ambiguous() {
        for cell in [
            "14280.5",
            "14280,5",
            "$14,280.50",
            "14.280,50 €",
            "14 280,50",
            "CHF 14'280.50",
            "1.42805E+04",
            "1,42805e4",
        ] {
            assert_eq!(number("price", cell), Ok(Some(14280.5)), "{cell}");
        }
        assert_eq!(
            ["$14,280", "1,234,567", "0,125", "$223.125", "-892.3"].map(|cell| number(
                "price", cell
            )
            .unwrap()
            .unwrap()),
            [14280.0, 1234567.0, 0.125, 223.125, -892.3]
        );
        assert!(
            ["14,280", "14.280 €", "24.000", "1.2.3", "14k", "1,23.5", "n/a", "1-2", "1e99", "1e"]
                .iter()
                .all(|cell| number("price", cell).is_err())
                && number("length", "3 ft").is_err()
        );
    }
}
