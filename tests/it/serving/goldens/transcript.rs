//! Requests to a door, written down with their responses and their records.

use std::fmt::Write;

use serde_json::value::RawValue;

use super::{assert_golden, site};
use crate::support::{Client, Connection, Door, Project, Response, Upstream, basic, sha256};

pub struct Transcript {
    pub door: Door,
    pub project: Project,
    /// Of the pass that makes the next requests.
    token: Option<String>,
    text: String,
    records_seen: usize,
    _upstream: Upstream,
}

impl Transcript {
    pub fn start() -> Self {
        let (project, _upstream) = site::locked();
        Self { door: project.serve(), project, token: None, text: String::new(), records_seen: 0, _upstream }
    }

    /// Goes on with a new pass. `arguments` start with the sandbox's name.
    pub fn use_pass(&mut self, arguments: &[&str]) {
        let minted = self.project.door(&[&["sandbox", "create", "--json"], arguments].concat()).success().json();
        self.token = Some(minted["token"].as_str().unwrap().to_owned());
        writeln!(self.text, "=== with the pass {}\n", arguments.join(" ")).unwrap();
    }

    pub fn get_each(&mut self, targets: &[&str]) {
        for target in targets {
            self.send("GET", target, &[]);
        }
    }

    pub fn send(&mut self, method: &str, target: &str, headers: &[&str]) -> Response {
        let mut connection = self.door.client().connect().unwrap();
        let authorization = self.token.as_ref().map(|token| format!("Authorization: Bearer {token}"));
        self.exchange(&mut connection, &format!("{method} {target}"), headers, authorization)
    }

    /// Sends a CONNECT to the proxy port, and then a GET for each target if it was accepted.
    pub fn tunnel(&mut self, site: &str, targets: &[&str]) {
        let mut connection = self.proxy_connection();
        if self.exchange(&mut connection, &format!("CONNECT {site}"), &[], self.proxy_authorization()).status == 200 {
            let host = site.rsplit_once(':').unwrap().0;
            let mut connection = connection.start_tls(host, &self.project.read(".door/ca.pem"));
            for target in targets {
                self.exchange(&mut connection, &format!("GET {target}"), &[], None);
            }
        }
    }

    /// Asks the proxy port for a whole URL, without a tunnel.
    pub fn proxied(&mut self, method: &str, url: &str) {
        self.exchange(&mut self.proxy_connection(), &format!("{method} {url}"), &[], self.proxy_authorization());
    }

    /// Compares the transcript with its golden text, and has the log that it left verified and replayed.
    #[track_caller]
    pub fn finish(self, name: &str) {
        self.door.stop();
        assert_eq!(self.project.requests().len(), self.records_seen);
        assert_golden(name, &self.text);
        self.project.door(&["audit", "verify", "--strict"]).success();
        self.project.door(&["audit", "replay"]).success();
    }

    fn proxy_connection(&self) -> Connection {
        Client::new(self.door.proxy.unwrap()).connect().unwrap()
    }

    fn proxy_authorization(&self) -> Option<String> {
        self.token.as_ref().map(|token| format!("Proxy-Authorization: {}", basic("x", token)))
    }

    fn exchange(&mut self, to: &mut Connection, line: &str, headers: &[&str], secret: Option<String>) -> Response {
        let mut request = format!("{line} HTTP/1.1\r\nHost: door.example:8417\r\nUser-Agent: golden/1\r\n");
        request.extend(headers.iter().copied().chain(secret.as_deref()).map(|header| format!("{header}\r\n")));
        let response = to.exchange(request + "\r\n").unwrap();

        self.text.extend([line].iter().chain(headers).map(|line| format!("> {line}\n")));
        self.write_response(&response);
        self.write_new_records();
        self.text.push('\n');
        response
    }

    fn write_response(&mut self, response: &Response) {
        writeln!(self.text, "< {} {}", response.status, response.reason).unwrap();
        for (name, value) in &response.headers {
            writeln!(self.text, "< {name}: {}", if name == "date" { "DATE" } else { value }).unwrap();
        }
        match str::from_utf8(&response.body) {
            Ok(body) if !body.contains(|c: char| c.is_control() && c != '\n') => {
                self.text.extend(body.lines().map(|line| format!("| {line}\n")));
                if !body.is_empty() && !body.ends_with('\n') {
                    self.text.push_str("\\ no final newline\n");
                }
            }
            _ => writeln!(self.text, "\\ {} bytes, sha256 {}", response.body.len(), sha256(&response.body)).unwrap(),
        }
    }

    /// Edits the log's own lines, so that the order and spelling of their fields are compared too.
    fn write_new_records(&mut self) {
        let log = self.project.read(".door/audit/00000000000000000000.jsonl");
        let lines = log.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        for line in lines.filter(|line| line.contains(r#""event":"request""#)).skip(self.records_seen) {
            let fields: std::collections::BTreeMap<&str, &RawValue> = serde_json::from_str(line).unwrap();
            let mut line = line.to_owned();
            for name in ["seq", "time", "peer", "pass"] {
                if let Some(value) = fields.get(name) {
                    line = line.replacen(&format!("\"{name}\":{value}"), &format!("\"{name}\":_"), 1);
                }
            }
            writeln!(self.text, "record {line}").unwrap();
            self.records_seen += 1;
        }
    }
}
