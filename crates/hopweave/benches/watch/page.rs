//! The live page in Chromium, on a large fabric in the lab under a permutation.

use std::time::Instant;

use crate::browser::Browser;
use crate::run::Desk;
use crate::serving::Serving;

const FABRIC: &str = "fat-tree:radix=40,levels=3,pods=12";

fn timed(what: &str, browser: &mut Browser, step: impl FnOnce(&mut Browser)) {
    let start = Instant::now();
    step(browser);
    println!("{what}: {:.2} s", start.elapsed().as_secs_f64());
}

pub fn measure(cabling: Option<&str>) {
    let desk = Desk::new();
    let lab = Serving::hopweave(
        &desk,
        &format!("lab {} --model flow --interval 2s", cabling.unwrap_or(FABRIC)),
    );
    let state = lab.until(|state| {
        state["findings"][0]["kind"].is_string() && state["samples"].as_u64() > Some(3)
    });
    println!(
        "{} ports and {} findings; the page has {} kB",
        state["cabled_ports"],
        state["findings"].as_array().unwrap().len(),
        lab.get("/").len() / 1000
    );
    let mut browser = Browser::start(&desk);
    timed("to open it", &mut browser, |browser| browser.open(&format!("http://{}/", lab.address)));
    let mut longest = 0.0_f64;
    for _ in 0..8 {
        let time = browser.value("Number($('#page').dataset.time)");
        browser.until(&format!("$('#page').dataset.time > {time}"));
        let patch = browser.value("performance.getEntriesByName('patch')[0].duration");
        longest = longest.max(patch.as_f64().unwrap() / 1e3);
    }
    println!("the longest of 8 updates holds the browser for {longest:.2} s");
    let name = browser.value("$('#switch-7 text').textContent");
    browser.click("$('#search input')");
    timed("to find a switch", &mut browser, |browser| {
        browser.type_text(name.as_str().unwrap());
        browser.until("$('#switch-7.found')");
    });
    timed("to zoom", &mut browser, |browser| {
        browser.click("$('[data-zoom=in]')");
        browser.value("new Promise(done => requestAnimationFrame(() => setTimeout(done)))");
    });
    timed("to open all findings", &mut browser, |browser| {
        browser.click("$('#more-findings a')");
        browser.until("$$('.finding').length > 8 && document.body.offsetHeight");
    });
    timed("to open a switch, with its plots", &mut browser, |browser| {
        browser.value("location.assign($('#switch-7').href.baseVal)");
        browser.until("$('.chart')?.innerText.includes('Link errors')");
    });
}
