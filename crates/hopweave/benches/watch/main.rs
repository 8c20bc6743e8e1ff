//! What the monitor costs.
//!
//! `cargo bench --bench watch -- [sample [OTHER_HOPWEAVE] | history | page [CABLING] | crowd]`

#[path = "../../tests/support/browser.rs"]
mod browser;
#[path = "../../tests/support/cost.rs"]
#[expect(dead_code, reason = "other benchmarks use the rest")]
mod cost;
mod crowd;
mod history;
#[path = "../../tests/support/ibsim.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod ibsim;
mod page;
#[path = "../../tests/support/run.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod run;
mod sample;
#[path = "../../tests/support/serving.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod serving;

fn main() {
    let arguments = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    let is_wanted = |part: &str| arguments.first().is_none_or(|wanted| wanted == part);
    let file = arguments.get(1).map(String::as_str);
    if is_wanted("sample") {
        sample::measure(file);
    }
    if is_wanted("history") {
        history::measure();
    }
    if is_wanted("page") {
        page::measure(file);
    }
    if is_wanted("crowd") {
        crowd::measure();
    }
}
