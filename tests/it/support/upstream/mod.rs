//! A fake upstream on loopback: PyPI at `/simple/`, a cargo index at `/index/`, a registry at `/v2/`, and plain files.

mod contents;

use std::collections::BTreeMap;
use std::io::{self, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use std::thread;

use self::contents::Contents;
use super::{Authority, Crate, Distribution, Manifest, Reply, Request, Socket};

/// Stops when dropped.
pub struct Upstream {
    pub address: SocketAddr,
    /// Whose certificate it shows, if it speaks HTTPS.
    pub authority: Option<Authority>,
    state: Arc<Mutex<State>>,
}

/// The ways in which real upstreams differ. The default is the most capable, and asks for no credentials.
#[derive(Clone, Default)]
pub struct Behaviour {
    /// PyPI pages are HTML whatever is asked for, and so have no sizes or upload times.
    pub html_only: bool,
    /// No `.metadata` is offered.
    pub no_metadata: bool,
    pub no_ranges: bool,
    /// The `Authorization` value that it demands: see [`super::basic`]. With `oci_tokens`, `/token` demands it for `/v2/`.
    pub authorization: Option<String>,
    /// `/v2/` demands a bearer token from `/token`.
    pub oci_tokens: bool,
    /// The referrers API answers 404.
    pub no_referrers: bool,
    /// Each request is logged, and its connection closed without an answer.
    pub off: bool,
}

/// What a handler is given. The connection is closed when the handler returns.
pub struct Exchange<'a> {
    pub request: &'a Request,
    /// What the upstream would have answered.
    pub usual: Reply,
    /// How many requests this handler has had before.
    pub earlier: usize,
    pub socket: &'a mut dyn Socket,
}

type Handler = Arc<dyn Fn(Exchange) -> io::Result<()> + Send + Sync>;

#[derive(Default)]
struct State {
    contents: Contents,
    handlers: BTreeMap<String, (Handler, usize)>,
    log: Vec<Request>,
}

impl Upstream {
    /// With no packages.
    pub fn start() -> Self {
        Self::listen(None)
    }

    pub fn start_tls() -> Self {
        Self::listen(Some(Authority::generate()))
    }

    /// `path` starts with a slash, or is empty.
    pub fn url(&self, path: &str) -> String {
        format!("{}://{}{path}", if self.authority.is_some() { "https" } else { "http" }, self.address)
    }

    pub fn add_distribution(&self, file: &Distribution) {
        self.state().contents.add_distribution(file);
    }

    pub fn add_crate(&self, package: &Crate) {
        self.state().contents.add_crate(package);
    }

    /// Adds the image, or moves the tag to it. `repository` is like `library/base`.
    pub fn add_image(&self, repository: &str, tag: &str, image: &Manifest) {
        self.state().contents.add_manifest(repository, Some(tag), image);
    }

    pub fn add_referrer(&self, repository: &str, referrer: &Manifest) {
        self.state().contents.add_manifest(repository, None, referrer);
    }

    /// Serves a plain file, and gives its URL.
    pub fn add_file(&self, path: &str, bytes: impl Into<Vec<u8>>) -> String {
        self.state().contents.add_file(path, bytes.into());
        self.url(path)
    }

    /// What [`Self::add_file`] put there.
    pub fn file(&self, path: &str) -> Option<Vec<u8>> {
        self.state().contents.files.get(path).map(|reply| reply.body.clone())
    }

    /// Changes the bytes of a file, blob or manifest, while pages and headers go on promising the old ones.
    pub fn swap(&self, path: &str, bytes: impl Into<Vec<u8>>) {
        self.state().contents.files.get_mut(path).expect("the upstream has no such file").body = bytes.into();
    }

    /// As [`Self::swap`], with one bit changed.
    pub fn corrupt(&self, path: &str) {
        let mut bytes = self.state().contents.files[path].body.clone();
        *bytes.last_mut().unwrap() ^= 1;
        self.swap(path, bytes);
    }

    /// `upstream.behave(|it| it.html_only = true)`
    pub fn behave(&self, change: impl FnOnce(&mut Behaviour)) {
        change(&mut self.state().contents.behaviour);
    }

    pub fn switch_off(&self) {
        self.behave(|it| it.off = true);
    }

    pub fn switch_on(&self) {
        self.behave(|it| it.off = false);
    }

    /// Ends every registry token given so far.
    pub fn expire_tokens(&self) {
        self.state().contents.token_generation += 1;
    }

    /// Hands requests for `path` to `handler`, which may write any bytes. A final `*` matches any rest.
    pub fn on(&self, path: &str, handler: impl Fn(Exchange) -> io::Result<()> + Send + Sync + 'static) {
        self.state().handlers.insert(path.into(), (Arc::new(handler), 0));
    }

    /// Always answers `path` with `reply`.
    pub fn answer(&self, path: &str, reply: Reply) {
        self.on(path, move |exchange| exchange.send(reply.clone()));
    }

    /// Removes the handler of `path`.
    pub fn restore(&self, path: &str) {
        self.state().handlers.remove(path);
    }

    pub fn requests(&self) -> Vec<Request> {
        self.state().log.clone()
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state().log)
    }

    /// How many logged requests were for `path`.
    pub fn hits(&self, path: &str) -> usize {
        self.state().log.iter().filter(|request| request.path() == path).count()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn listen(authority: Option<Authority>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let tls = authority.as_ref().map(Authority::server_config);
        let upstream = Self { address: listener.local_addr().unwrap(), authority, state: Arc::default() };
        upstream.state().contents.origin = upstream.url("");
        let state = Arc::downgrade(&upstream.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| state.strong_count() > 0) {
                let (state, tls) = (state.clone(), tls.clone());
                let _ = stream.set_nodelay(true);
                thread::spawn(move || match tls {
                    None => converse(stream, &state),
                    Some(tls) => {
                        converse(rustls::StreamOwned::new(rustls::ServerConnection::new(tls).unwrap(), stream), &state)
                    }
                });
            }
        });
        upstream
    }
}

impl Drop for Upstream {
    fn drop(&mut self) {
        self.state = Arc::default();
        // Wakes the listening thread, which then finds the state gone.
        let _ = TcpStream::connect(self.address);
    }
}

impl Exchange<'_> {
    pub fn send(self, reply: Reply) -> io::Result<()> {
        reply.header("Connection", "close").send(self.request, self.socket)
    }

    pub fn send_usual(self) -> io::Result<()> {
        self.send_edited(|usual| usual)
    }

    pub fn send_edited(self, edit: impl FnOnce(Reply) -> Reply) -> io::Result<()> {
        let reply = edit(self.usual.clone());
        self.send(reply)
    }
}

fn converse(socket: impl Socket, state: &Weak<Mutex<State>>) -> io::Result<()> {
    let mut reader = BufReader::new(socket);
    loop {
        let request = Request::read(&mut reader)?;
        let Some((usual, handler)) = state.upgrade().and_then(|state| state.lock().unwrap().receive(&request)) else {
            return Ok(());
        };
        let socket = reader.get_mut();
        match handler {
            Some((handler, earlier)) => {
                handler(Exchange { request: &request, usual, earlier, socket })?;
                return socket.flush();
            }
            None => usual.send(&request, socket)?,
        }
    }
}

impl State {
    fn receive(&mut self, request: &Request) -> Option<(Reply, Option<(Handler, usize)>)> {
        self.log.push(request.clone());
        if self.contents.behaviour.off {
            return None;
        }
        let path = request.path();
        let matches =
            |pattern: &str| pattern.strip_suffix('*').map_or(pattern == path, |start| path.starts_with(start));
        let handler =
            self.handlers.iter_mut().rev().find(|(pattern, _)| matches(pattern)).map(|(_, (handler, calls))| {
                *calls += 1;
                (handler.clone(), *calls - 1)
            });
        Some((self.contents.answer(request), handler))
    }
}
