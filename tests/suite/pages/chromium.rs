//! Headless Chromium, through chromedriver's WebDriver protocol.

use std::{
    fs,
    io::{BufRead, BufReader},
    os::unix::fs::MetadataExt,
    process::{Child, Command, Stdio},
    time::Duration,
};

use reqwest::{Method, blocking};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{get_string, wait_until};

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";
const ELEMENT_ID_FIELD: &str = "element-6066-11e4-a52e-4f735466cecf";
/// `npm ci --prefix .ci/web` installs it.
const AXE_SCRIPT_PATH: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/web/node_modules/axe-core/axe.min.js");

/// Killed when dropped.
pub struct ChildGuard(pub Child);

pub struct Chromium {
    base_url: String,
    session_url: String,
    http: blocking::Client,
    _driver: ChildGuard,
    _profile: TempDir,
}

impl Chromium {
    /// Starts a browser in the time zone UTC-6.
    pub fn start(base_url: &str) -> Self {
        let profile = TempDir::new().unwrap();
        let mut driver = Command::new("chromedriver");
        driver.arg("--port=0").env("TZ", "Etc/GMT+6").stdout(Stdio::piped());
        let mut driver = ChildGuard(driver.spawn().expect("chromedriver on PATH"));
        let lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines();
        let port = lines.map(Result::unwrap).find_map(|line| {
            Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned())
        });
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --no-proxy-server \
            --disable-background-networking --disable-component-update --disable-sync";
        let mut args: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
        args.push(format!("--user-data-dir={}", profile.path().display()));
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".to_owned());
        // Chromium's sandbox does not start as root.
        args.extend((profile.path().metadata().unwrap().uid() == 0).then(|| "--no-sandbox".into()));
        let http = blocking::Client::builder().no_proxy().tls_certs_only([]);
        let mut chromium = Self {
            base_url: base_url.to_owned(),
            session_url: format!("http://127.0.0.1:{}/session", port.unwrap()),
            http: http.timeout(Duration::from_secs(300)).build().unwrap(),
            _driver: driver,
            _profile: profile,
        };
        let capabilities = json!({
            "goog:chromeOptions": {"args": args},
            "goog:loggingPrefs": {"browser": "SEVERE"},
            "timeouts": {"script": 240_000},
        });
        let created = chromium.post("", json!({"capabilities": {"alwaysMatch": capabilities}}));
        chromium.session_url += &format!("/{}", get_string(&created["sessionId"]));
        chromium.set_width(1280);
        chromium
    }

    fn try_post(&self, path: &str, body: Value) -> Result<Value, Value> {
        let response =
            self.http.post(format!("{}{path}", self.session_url)).json(&body).send().unwrap();
        let is_success = response.status().is_success();
        let mut json = response.json::<Value>().unwrap();
        if is_success { Ok(json["value"].take()) } else { Err(json["value"]["message"].take()) }
    }

    #[track_caller]
    fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, body).unwrap()
    }

    pub fn set_width(&self, width: u32) {
        let params =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let command = json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params});
        self.post("/goog/cdp/execute", command);
    }

    pub fn open(&self, path: &str) {
        self.post("/url", json!({"url": format!("{}{path}", self.base_url)}));
    }

    #[track_caller]
    pub fn run_script(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    #[track_caller]
    fn send_element_command(&self, selector: &str, action: &str, body: Value) {
        let element = self.post("/element", json!({"using": "css selector", "value": selector}));
        self.post(&format!("/element/{}/{action}", get_string(&element[ELEMENT_ID_FIELD])), body);
    }

    #[track_caller]
    pub fn click(&self, selector: &str) {
        self.send_element_command(selector, "click", json!({}));
    }

    #[track_caller]
    pub fn send_text(&self, selector: &str, keys: &str) {
        self.send_element_command(selector, "value", json!({"text": keys}));
    }

    /// Sends `keys` to the focused element.
    pub fn press_keys(&self, keys: &str) {
        let build_keystroke = |key: char| {
            ["keyDown", "keyUp"].map(|event_type| json!({"type": event_type, "value": key}))
        };
        let actions: Vec<_> = keys.chars().flat_map(build_keystroke).collect();
        self.post("/actions", json!({"actions": [{"type": "key", "id": "k", "actions": actions}]}));
    }

    /// Presses Tab until `selector` has the focus.
    #[track_caller]
    pub fn tab_to(&self, selector: &str) {
        let has_focus = format!("return document.activeElement.matches({selector:?})");
        for _ in 0..60 {
            if self.run_script(&has_focus) == true {
                return;
            }
            self.press_keys(TAB);
        }
        panic!("60 presses of Tab did not focus {selector}");
    }

    /// Waits until a loaded page contains `expected`, and returns the page's text.
    #[track_caller]
    pub fn wait_for_text(&self, expected: &str) -> String {
        let script = "return document.readyState == 'complete' ? document.body.innerText : ''";
        wait_until(expected, || {
            let page_text =
                self.try_post("/execute/sync", json!({"script": script, "args": []})).ok();
            Some(page_text?.as_str()?.to_owned()).filter(|page_text| page_text.contains(expected))
        })
    }

    /// Asserts, at mobile and desktop widths: no axe-core violations, no horizontal scrolling, and
    /// no script or content security policy errors.
    #[track_caller]
    pub fn assert_page_is_valid(&self) {
        let path = self.run_script("return location.pathname");
        self.run_script(
            &fs::read_to_string(AXE_SCRIPT_PATH).expect("axe-core: run `npm ci --prefix .ci/web`"),
        );
        for width in [375, 1280] {
            self.set_width(width);
            let violations = self.run_script(
                "return axe.run({preload: false, resultTypes: ['violations']}).then(result => result.violations
                    .map(rule => `${rule.impact} ${rule.id}: ${rule.nodes[0].html}`))",
            );
            assert_eq!(violations, json!([]), "{path} at {width}");
            let page_width = self.run_script("return document.documentElement.scrollWidth");
            assert!(page_width.as_u64() <= Some(width.into()), "{path} is {page_width} wide");
        }
        let log = self.post("/se/log", json!({"type": "browser"}));
        let errors = log.as_array().unwrap().iter().filter(|entry| entry["source"] != "network");
        assert_eq!(errors.collect::<Vec<_>>(), [] as [&Value; 0], "{path}");
    }
}

impl Drop for Chromium {
    fn drop(&mut self) {
        drop(self.http.request(Method::DELETE, &self.session_url).send());
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}
