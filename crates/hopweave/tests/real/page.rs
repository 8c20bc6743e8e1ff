//! The monitor's pages and the reports, in real Chromium.

use serde_json::json;

use crate::Test;
use crate::browser::Browser;
use crate::dashboards::incast;
use crate::lab::order;
use crate::run::Desk;
use crate::serving::{Serving, kinds};

const LAB: &[&str] = &["ibsim", "opensm", "chromium"];

pub const TESTS: &[Test] = &[
    ("a_hostile_name_stays_text_in_chromium", LAB, hostile),
    ("the_page_updates_in_place_and_keeps_its_data_when_the_monitor_stops", LAB, in_place),
    ("the_map_is_searched_zoomed_and_clicked_and_lists_open_in_full", LAB, map),
    ("errors_open_the_end_that_counts_them_and_a_lost_host_has_a_page", LAB, places),
    ("the_page_goes_back_in_time_and_its_plots_leave_gaps", &["chromium"], past),
    ("all_pages_read_well_at_400_px_in_light_and_dark", &["chromium"], narrow),
];

/// The link with this text.
fn link(text: &str) -> String {
    format!("$$('a').find(a => a.innerText?.startsWith({}))", json!(text))
}

fn browse(desk: &Desk, monitor: &Serving, path: &str) -> Browser {
    let mut browser = Browser::start(desk);
    browser.open(&format!("http://{}/{path}", monitor.address));
    browser
}

fn hostile() {
    let desk = Desk::new();
    let lab = incast(&desk);
    let mut browser = browse(&desk, &lab, "?q=<script>");
    for element in ["$('.finding a.port')", "$('#about a')", "$('#jobs a')"] {
        browser.until("document.body.innerText.includes('<script>x</script>&$(id)')");
        assert_eq!(
            browser.value("$$('body script').length + document.body.innerHTML.includes('\\x1b')"),
            0
        );
        let before = browser.value("location.href");
        browser.click(element);
        browser.until(&format!("location.href != {before} && $('.uplot')"));
    }
    let is_offline = "performance.getEntriesByType('resource').every(own => own.name.startsWith(location.origin))";
    assert_eq!((browser.value(is_offline), &browser.faults), (json!(true), &vec![]));
}

fn in_place() {
    let desk = Desk::new();
    let mut lab =
        Serving::hopweave(&desk, "lab fat-tree:radix=8 --traffic incast:3 --interval 500ms");
    lab.until(|state| kinds(state) == ["incast"]);
    let mut browser = browse(&desk, &lab, "");
    browser.click("$('#search input')");
    browser.type_text("lea");
    browser.until("$('#found')");
    // A more urgent finding comes before the one that is being read.
    browser.value("window.card = $('.finding')");
    order(&mut lab, "errors leaf3:1 100");
    browser.until("$$('.finding').length == 2 && $$('.finding')[1] === card");
    assert_eq!(browser.value("document.activeElement.value"), "lea");
    let selected = browser
        .value("(getSelection().selectAllChildren($('.finding b')), getSelection().toString())");
    let time = browser.value("Number($('#page').dataset.time)");
    browser.until(&format!("$('#page').dataset.time > {time} + 2"));
    assert_eq!(browser.value("getSelection().toString()"), selected);
    browser.until("/^Sample [0-3] s old$/.test($('#age').innerText) && $('#alarm').hidden");

    drop(lab);
    browser.until("$('#alarm').innerText.includes('does not answer') && /Sample [4-9] s/.test($('#age').innerText)");
    assert_eq!((browser.value("$$('.finding').length"), &browser.faults), (json!(2), &vec![]));
}

fn map() {
    let desk = Desk::new();
    let mut lab =
        Serving::hopweave(&desk, "lab fat-tree:radix=8 --traffic incast:20 --interval 300ms");
    for host in 5..=25 {
        order(&mut lab, &format!("errors node{host:02} 100"));
        lab.after(u64::from(host % 7 == 0) * 2);
    }
    lab.until(|state| kinds(state).len() == 22);
    let mut browser = browse(&desk, &lab, "");
    browser.click("$('#more-findings a')");
    browser.until("$$('.finding').length == 22");
    browser.click(
        "$$('.finding p').find(p => p.innerText.startsWith('Hosts that wait')).lastElementChild",
    );
    browser.until("$$('.finding p').find(p => p.innerText.startsWith('Hosts that wait')).children.length == 20");
    browser.click(&link("and all earlier"));
    browser.until("$$('.events li').length > 20");

    browser.click("$('#search input')");
    browser.type_text("NODE18");
    browser
        .until("$$('#map .found').length == 1 && $('#map .found').textContent.includes('leaf5')");
    let width = "$('#map .found rect').getBoundingClientRect().width";
    let before = browser.value(width);
    for _ in 0..2 {
        browser.click("$('[data-zoom=in]')");
    }
    let time = browser.value("Number($('#page').dataset.time)");
    browser.until(&format!("$('#page').dataset.time > {time} && {width} > 3.5 * {before}"));
    browser.click("$('#map .found rect')");
    browser.until("$('h1').innerText == 'leaf5' && $$('#cables tr').length == 9");
    browser.click(&link("node18"));
    browser.until("$('h1').innerText.startsWith('node18') && $('#counters')");
    assert_eq!(browser.faults, [""; 0]);
}

fn places() {
    let desk = Desk::new();
    let mut lab = Serving::hopweave(&desk, "lab fat-tree:radix=4 --load 0.1 --interval 300ms");
    let mut browser = browse(&desk, &lab, "");
    // Whichever end has the lesser GUID, one of these is not it.
    for end in ["leaf1:3", "spine2:3"] {
        order(&mut lab, &format!("errors {end} 100"));
        browser.open(&format!("http://{}/", lab.address));
        let name = end.replace(':', " port ");
        browser
            .click(&format!("$$('.finding a.port').find(a => a.innerText.startsWith('{name}'))"));
        browser.until(&format!("$('h1').innerText.startsWith('{name}') && /Link errors: [1-9]/.test($('.chart').innerText)"));
    }
    order(&mut lab, "cut node7");
    browser.open(&format!("http://{}/", lab.address));
    browser.click("$$('.finding b a').find(a => a.innerText == 'node7 mlx5_0')");
    browser
        .until("$('#gone') && $('.finding') && $('.chart').innerText.includes('Link errors: 0')");
    assert!(lab.get("/port?name=node7").contains("It is down"));
}

/// A monitor on a copy of the stored history. See `testdata/README.md` for what happened in it.
fn on_history(desk: &Desk) -> Serving {
    std::fs::create_dir(desk.path("state")).unwrap();
    std::fs::copy(desk.path("data/history-v2/history.sqlite"), desk.path("state/history.sqlite"))
        .unwrap();
    Serving::hopweave(desk, "watch tree:k=4,n=2 --feed 0 --state state")
}

fn past() {
    let desk = Desk::new();
    let monitor = on_history(&desk);
    let mut browser = browse(&desk, &monitor, "");
    browser
        .value("($('#moment input').value = '2026-03-01T23:02:30', $('#moment').requestSubmit())");
    browser.until("$('#past')?.innerText.includes('2026-03-01 23:02:30') && $('.finding').innerText.includes('incast')");
    browser.click(&link("−1 min"));
    browser.until(
        "$('h1').innerText == 'Nothing is wrong.' && $('#past').innerText.includes('23:01:30')",
    );
    browser.click(&link("+1 min"));
    browser.click("$$('.finding a').find(a => a.innerText == '12 solver')");
    browser.until("$('#verdict').innerText.includes('job 13 backup') && $('#earlier').innerText.includes('against')");
    browser.until(
        "$('#links').innerText.includes('13') && $('.chart').innerText.includes('Link errors')",
    );

    // The plot is caught as it is made.
    let spy = "window.plots = [];
        document.addEventListener('load', ({ target }) => {
            if (target.src?.endsWith('uPlot.js')) {
                uPlot = new Proxy(uPlot, { construct: (own, all) => plots[plots.length] = new own(...all) });
            }
        }, true)";
    browser.call("Page.enable", json!({}));
    browser.call("Page.addScriptToEvaluateOnNewDocument", json!({ "source": spy }));
    browser.open(&format!("http://{}/node?name=node01&at=2026-03-01T14:02:30Z", monitor.address));
    browser.until("plots[0].data[0].length > 20");
    // No monitor ran from 14:04 to 14:06, and one ran until 14:07.
    let gaps = "plots[0].data[0].filter((time, nth) => plots[0].data[1][nth] === null).map(time => time - 1772373600)";
    assert_eq!(browser.value(&format!("{gaps}.filter(time => time > 0)")), json!([295, 360]));
    assert_eq!(
        browser.value("plots[0].axes[0]._values.some(label => label?.startsWith('23:0'))"),
        true
    );
    browser.open(&format!("http://{}/?at=2026-03-01T14:05:00Z", monitor.address));
    browser.until("$('h1').innerText.includes('No sample of that time')");
    assert_eq!(browser.faults, [""; 0]);
}

/// What reads badly on a page: sideways scrolling, broken words, tiny type and poor contrast.
const FLAWS: &str = r"(() => {
    const flaws = [];
    if (document.documentElement.scrollWidth > innerWidth) flaws.push('scrolls sideways');
    const light = colour => {
        const [r, g, b] = colour.match(/[\d.]+/g).map(part => (part / 255) ** 2.2);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const page = light(getComputedStyle(document.body).backgroundColor);
    if (matchMedia('(prefers-color-scheme: dark)').matches != page < 0.2) flaws.push('wrong scheme');
    for (const sheet of $$('.plot > svg > rect')) {
        if (Math.abs(light(getComputedStyle(sheet).fill) - page) > 0.1) flaws.push('glaring plot');
    }
    const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const node = texts.currentNode, parent = node.parentElement, style = getComputedStyle(parent);
        if (!node.data.trim() || !parent.getClientRects().length || !parent.checkVisibility()) continue;
        const isDrawn = parent instanceof SVGTextElement, own = light(isDrawn ? style.fill : style.color);
        if (Math.max(own / page, page / own) < 4.5) flaws.push('faint: ' + node.data);
        const scale = isDrawn ? Math.hypot(parent.getScreenCTM().a, parent.getScreenCTM().b) : 1;
        if (scale * parseFloat(style.fontSize) < 8.5) flaws.push('tiny: ' + node.data);
        for (const word of isDrawn ? [] : node.data.matchAll(/\b[a-z]{2,12}\b(?= |$)/gi)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (range.getClientRects().length > 1) flaws.push('broken: ' + word[0]);
        }
    }
    return [...new Set(flaws)];
})()";

fn narrow() {
    let desk = Desk::new();
    let monitor = on_history(&desk);
    let fabric = "fat-tree:radix=8,lost-links=2";
    let mut urls = Vec::new();
    for (folder, command) in [
        ("tune", format!("tune {fabric} --no-simulate")),
        ("inspect", format!("inspect {fabric}")),
        ("ranking", format!("route {fabric} --engine all")),
        ("design", "design --hosts 12 --radix 8 --family fat-tree".into()),
    ] {
        let output = desk.run(&format!("{command} --out {folder}"));
        let files = std::fs::read_dir(desk.path(folder))
            .expect(&output.err)
            .map(|file| file.unwrap().path());
        let page = files.into_iter().find(|path| path.extension().is_some_and(|end| end == "html"));
        urls.push(format!("file://{}", page.unwrap().display()));
    }
    for page in ["?q=1", "node?name=node01", "port?name=node01", "job?id=12"] {
        urls.push(format!("http://{}/{page}&at=2026-03-01T14:02:30Z", monitor.address));
    }
    let mut browser = Browser::start(&desk);
    let mut flaws = Vec::new();
    for scheme in ["light", "dark"] {
        browser.screen(400, scheme);
        for url in &urls {
            browser.open(url);
            let found = browser.value(FLAWS);
            flaws.extend((found != json!([])).then(|| format!("{url} in {scheme}: {found}")));
        }
    }
    assert!(flaws.is_empty(), "{flaws:#?}");
}
