//! A headless Chromium, driven over the pipe of its debugging protocol. It reaches only loopback.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use super::run::Desk;
use super::serving::eventually;

pub struct Browser {
    child: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    calls: u64,
    /// Uncaught exceptions, and what the page's security policy has blocked.
    pub faults: Vec<String>,
}

impl Browser {
    /// It lives in Tokyo, which is nine hours ahead of UTC all year.
    pub fn start(desk: &Desk) -> Self {
        let mut shell = Command::new("sh");
        // The protocol runs over descriptors 3 and 4.
        shell.args(["-c", "exec chromium \"$@\" 3<&0 4>&1 </dev/null >chromium.log 2>&1", "sh"]);
        shell.args(
            "--headless --remote-debugging-pipe --user-data-dir=profile --no-proxy-server \
             --no-first-run --disable-gpu --disable-background-networking --disable-component-update"
                .split(' '),
        );
        shell.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Chromium does not start as root with its sandbox.
        shell.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        shell.current_dir(desk.path("")).env("HOME", desk.path("")).env("TZ", "Asia/Tokyo");
        let mut child = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut browser = Self { child, answers, session: None, calls: 0, faults: Vec::new() };
        let tab = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        let attach = json!({ "targetId": tab["targetId"], "flatten": true });
        browser.session = Some(browser.call("Target.attachToTarget", attach)["sessionId"].take());
        browser.call("Runtime.enable", json!({}));
        browser.call("Log.enable", json!({}));
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true }));
        browser.screen(1100, "light");
        browser
    }

    pub fn call(&mut self, method: &str, parameters: Value) -> Value {
        self.calls += 1;
        let mut message = json!({ "id": self.calls, "method": method, "params": parameters });
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        write!(self.child.stdin.as_mut().unwrap(), "{message}\0").unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has ended");
            let mut answer: Value = serde_json::from_slice(&bytes).unwrap();
            if answer["id"] == self.calls {
                return answer["result"].take();
            }
            if answer["method"] == "Runtime.exceptionThrown"
                || answer["params"]["entry"]["source"] == "security"
            {
                self.faults.push(answer.to_string());
            }
        }
    }

    /// Sets the width of the window, and `light` or `dark`.
    pub fn screen(&mut self, width: u32, scheme: &str) {
        let size =
            json!({ "width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false });
        self.call("Emulation.setDeviceMetricsOverride", size);
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        self.call("Emulation.setEmulatedMedia", json!({ "features": features }));
    }

    /// The value of an expression, in which `$` and `$$` find elements. It is null if that throws.
    pub fn value(&mut self, expression: &str) -> Value {
        let expression = format!(
            "(($, $$) => ({expression}))(s => document.querySelector(s), s => [...document.querySelectorAll(s)])"
        );
        let parameters =
            json!({ "expression": expression, "returnByValue": true, "awaitPromise": true });
        self.call("Runtime.evaluate", parameters)["result"]["value"].take()
    }

    /// Waits until an expression is true.
    #[track_caller]
    pub fn until(&mut self, condition: &str) {
        eventually(|| match self.value(&format!("Boolean({condition})")) {
            Value::Bool(true) => Ok(()),
            _ => {
                let text = self.value("document.body.innerText");
                Err(format!("not {condition} in {text}, with {:?}", self.faults))
            }
        });
    }

    pub fn open(&mut self, url: &str) {
        self.value("window.isLeft = true");
        self.call("Page.navigate", json!({ "url": url }));
        self.until("!window.isLeft && document.readyState == 'complete'");
    }

    /// Clicks with the mouse on the middle of an element, which an expression gives.
    #[track_caller]
    pub fn click(&mut self, element: &str) {
        self.until(element);
        let place = self.value(&format!(
            "(own => (own.scrollIntoView({{ block: 'center' }}), own.getClientRects()[0].toJSON()))({element})"
        ));
        let middle = |start: &str, size: &str| {
            place[start].as_f64().unwrap() + place[size].as_f64().unwrap() / 2.0
        };
        for kind in ["mouseMoved", "mousePressed", "mouseReleased"] {
            let event = json!({
                "type": kind, "x": middle("x", "width"), "y": middle("y", "height"),
                "button": if kind == "mouseMoved" { "none" } else { "left" }, "clickCount": 1,
            });
            self.call("Input.dispatchMouseEvent", event);
        }
    }

    pub fn type_text(&mut self, text: &str) {
        self.call("Input.insertText", json!({ "text": text }));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It ends when its pipe closes.
        drop(self.child.stdin.take());
        _ = self.child.wait();
    }
}
