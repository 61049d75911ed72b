//! Just enough HTTP/1.1 for a server that can misbehave on purpose.

use std::io::{self, BufRead, Read, Write};

/// A connection, with or without TLS.
pub trait Socket: Read + Write + Send {}
impl<T: Read + Write + Send> Socket for T {}

/// All that a client sent.
#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// As sent, with the query.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

#[derive(Debug, Clone)]
pub struct Reply {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Request {
    pub(super) fn read(reader: &mut impl BufRead) -> io::Result<Self> {
        let (line, headers) = read_head(reader)?;
        let mut words = line.split(' ').map(String::from);
        let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let mut body = vec![0; header(&headers, "content-length").map_or(0, |length| length.parse().unwrap())];
        reader.read_exact(&mut body)?;
        Ok(Self { method, target, headers, body })
    }

    /// Decoded, without the query, and without the origin that a proxy's client puts first.
    pub fn path(&self) -> String {
        let proxied = self.target.strip_prefix("http://").and_then(|rest| Some(&rest[rest.find('/')?..]));
        let target = proxied.unwrap_or(&self.target);
        percent_encoding::percent_decode_str(target.split('?').next().unwrap()).decode_utf8_lossy().into()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    /// Whether `text` is anywhere in it.
    pub fn mentions(&self, text: &str) -> bool {
        let Self { method, target, headers, body } = self;
        let whole = format!("{method} {target} {} {headers:?} {}", self.path(), String::from_utf8_lossy(body));
        whole.to_lowercase().contains(&text.to_lowercase())
    }
}

impl Reply {
    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn ok(content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        Self::new(200).header("Content-Type", content_type).body(body)
    }

    pub fn redirect(location: &str) -> Self {
        Self::new(307).header("Location", location)
    }

    /// Adds or replaces a header.
    pub fn header(self, name: &str, value: impl ToString) -> Self {
        let mut reply = self.without(name);
        reply.headers.push((name.into(), value.to_string()));
        reply
    }

    pub fn without(mut self, name: &str) -> Self {
        self.headers.retain(|(found, _)| !found.eq_ignore_ascii_case(name));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// The status line and the headers, with the body's `Content-Length` unless one was given.
    pub fn head(&self) -> Vec<u8> {
        let phrase = http::StatusCode::from_u16(self.status).unwrap().canonical_reason().unwrap_or("Unknown");
        let mut head = format!("HTTP/1.1 {} {phrase}\r\n", self.status);
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        if header(&self.headers, "content-length").is_none() {
            head += &format!("Content-Length: {}\r\n", self.body.len());
        }
        (head + "\r\n").into()
    }

    pub(super) fn send(&self, request: &Request, socket: &mut dyn Socket) -> io::Result<()> {
        socket.write_all(&self.head())?;
        if request.method != "HEAD" {
            socket.write_all(&self.body)?;
        }
        socket.flush()
    }

    /// The part that the request's `Range` asks for.
    pub(super) fn ranged(self, request: &Request) -> Self {
        let reply = self.header("Accept-Ranges", "bytes");
        let Some((first, last)) =
            request.header("range").and_then(|range| range.strip_prefix("bytes=")?.split_once('-'))
        else {
            return reply;
        };
        let size = reply.body.len();
        let part = match (first.parse::<usize>(), last.parse::<usize>()) {
            (Ok(first), last) => first..last.map_or(size, |last| size.min(last + 1)),
            (_, suffix) => size.saturating_sub(suffix.unwrap_or(0))..size,
        };
        if part.is_empty() {
            return Self::new(416).header("Content-Range", format!("bytes */{size}"));
        }
        let content_range = format!("bytes {}-{}/{size}", part.start, part.end - 1);
        Self { status: 206, body: reply.body[part].to_vec(), ..reply }.header("Content-Range", content_range)
    }
}

/// The first line and the headers of a request or a response.
pub(super) fn read_head(reader: &mut impl BufRead) -> io::Result<(String, Vec<(String, String)>)> {
    let mut lines = Vec::new();
    loop {
        let mut line = Vec::new();
        if reader.read_until(b'\n', &mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match String::from_utf8_lossy(&line).trim_end_matches(['\r', '\n']) {
            "" if !lines.is_empty() => break,
            line => lines.push(line.to_owned()),
        }
    }
    let headers = lines[1..].iter().filter_map(|line| line.split_once(':'));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
    Ok((lines.swap_remove(0), headers))
}

pub(super) fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    headers.iter().find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}
