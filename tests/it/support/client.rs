//! An HTTP/1.1 client that sends exactly what it is told, and shows all that came back.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::net::{self, AddressFamily, SocketType};
use serde_json::Value;

use super::server::{header, read_head};
use super::{PATIENCE, Socket, tls};

/// Makes each request on a connection of its own.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    source: Option<IpAddr>,
    ca: Option<String>,
    headers: Vec<(String, String)>,
}

pub struct Connection(BufReader<Box<dyn Socket>>);

#[derive(Debug, Clone, PartialEq)]
pub struct Response {
    pub status: u16,
    /// The reason phrase.
    pub reason: String,
    /// In the order sent, with names in lower case.
    pub headers: Vec<(String, String)>,
    /// As much as arrived.
    pub body: Vec<u8>,
}

/// The value of an `Authorization` header.
pub fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, source: None, ca: None, headers: Vec::new() }
    }

    /// Speaks HTTPS, trusting this PEM certificate alone.
    pub fn trusting(self, ca: &str) -> Self {
        Self { ca: Some(ca.into()), ..self }
    }

    /// Dials from another loopback address, such as `127.0.0.2`.
    pub fn source(self, address: &str) -> Self {
        Self { source: Some(address.parse().unwrap()), ..self }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    pub fn token(self, token: &str) -> Self {
        self.header("Authorization", &format!("Bearer {token}"))
    }

    #[track_caller]
    pub fn get(&self, target: &str) -> Response {
        self.request("GET", target, b"")
    }

    #[track_caller]
    pub fn head(&self, target: &str) -> Response {
        self.request("HEAD", target, b"")
    }

    #[track_caller]
    pub fn request(&self, method: &str, target: &str, body: &[u8]) -> Response {
        self.try_request(method, target, body).expect("no response came")
    }

    pub fn try_request(&self, method: &str, target: &str, body: &[u8]) -> io::Result<Response> {
        let mut head = format!("{method} {target} HTTP/1.1\r\n");
        if header(&self.headers, "host").is_none() {
            head += &format!("Host: {}\r\n", self.address);
        }
        if !body.is_empty() {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        self.connect()?.exchange([head.as_bytes(), b"\r\n", body].concat())
    }

    /// Sends `bytes` as they are.
    pub fn raw(&self, bytes: impl AsRef<[u8]>) -> io::Result<Response> {
        self.connect()?.exchange(bytes)
    }

    pub fn connect(&self) -> io::Result<Connection> {
        let family = if self.address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let stream = match self.source {
            None => TcpStream::connect(self.address)?,
            Some(source) => {
                let socket = net::socket(family, SocketType::STREAM, None)?;
                rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
                net::bind(&socket, &SocketAddr::new(source, 0))?;
                net::connect(&socket, &self.address)?;
                socket.into()
            }
        };
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_nodelay(true)?;
        let connection = Connection(BufReader::new(Box::new(stream)));
        Ok(match &self.ca {
            Some(ca) => connection.start_tls(&self.address.ip().to_string(), ca),
            None => connection,
        })
    }
}

impl Connection {
    /// Goes on in TLS, as after a CONNECT.
    pub fn start_tls(self, name: &str, ca: &str) -> Self {
        let session = rustls::ClientConnection::new(tls::trusting(ca), name.to_owned().try_into().unwrap()).unwrap();
        Self(BufReader::new(Box::new(rustls::StreamOwned::new(session, self.0.into_inner()))))
    }

    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())?;
        self.0.get_mut().flush()
    }

    /// Sends one whole request, and reads its response.
    pub fn exchange(&mut self, request: impl AsRef<[u8]>) -> io::Result<Response> {
        let request = request.as_ref();
        // A server may answer and close before it has read everything.
        let sent = self.send(request);
        let head = self.response_head().map_err(|error| sent.err().unwrap_or(error))?;
        let bodiless = request.starts_with(b"HEAD ") || request.starts_with(b"CONNECT ") && head.status == 200;
        Ok(if bodiless { head } else { self.finish(head) })
    }

    /// The next response, but for its body, which stays to be read.
    pub fn response_head(&mut self) -> io::Result<Response> {
        let (line, headers) = read_head(&mut self.0)?;
        let mut parts = line.splitn(3, ' ').skip(1);
        let status = parts.next().and_then(|status| status.parse().ok()).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Response { status, reason: parts.next().unwrap_or_default().into(), headers, body: Vec::new() })
    }

    /// Reads the body, until it ends or the connection does.
    pub fn finish(&mut self, mut response: Response) -> Response {
        if response.header("transfer-encoding") == Some("chunked") {
            while self.read_chunk(&mut response.body).is_some_and(|length| length > 0) {}
        } else if !matches!(response.status, 204 | 304) {
            let length = response.header("content-length").map_or(u64::MAX, |length| length.parse().unwrap());
            let _ = self.take(length).read_to_end(&mut response.body);
        }
        response
    }

    fn read_chunk(&mut self, body: &mut Vec<u8>) -> Option<usize> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok()?;
        let length = self.take(u64::from_str_radix(line.trim(), 16).ok()?).read_to_end(body).ok()?;
        self.0.read_line(&mut line).ok().map(|_| length)
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Response {
    /// Fails the test on any other status.
    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}: {:.500}", self.reason, self.text());
        self
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error}: {:.500}", self.text()))
    }
}
