//! A small HTTP server on loopback, for behaviour that real servers will not show on demand.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use parking_lot::Mutex;

#[derive(Debug, Clone)]
pub struct Request {
    /// The method and target, such as `GET /v1/config`.
    pub line: String,
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }
}

/// A status and a body. The status [`HANG_UP`] closes the connection instead.
pub type Response = (u16, String);
pub const HANG_UP: u16 = 0;

pub struct Mock {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Mock {
    pub fn start(mut answer: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mock = Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = mock.requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read_request(&stream) else { continue };
                let (status, body) = answer(&request);
                requests.lock().push(request);
                if status != HANG_UP {
                    let (tag, length) = (entity_tag(&body), body.len());
                    let headers = format!("ETag: {tag}\r\nContent-Length: {length}\r\nConnection: close");
                    _ = write!(stream, "HTTP/1.1 {status} X\r\n{headers}\r\n\r\n{body}");
                }
            }
        });
        mock
    }

    /// The requests so far whose line starts with `start`.
    pub fn requests(&self, start: &str) -> Vec<Request> {
        self.requests.lock().iter().filter(|request| request.line.starts_with(start)).cloned().collect()
    }
}

/// The tag of every response with this body.
pub fn entity_tag(body: &str) -> String {
    format!("\"{:x}\"", xxhash_rust::xxh3::xxh3_64(body.as_bytes()))
}

fn read_request(stream: &TcpStream) -> Option<Request> {
    let mut reader = BufReader::new(stream);
    let mut head = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let line = head.next()?.trim_end_matches(" HTTP/1.1").to_owned();
    let header = |text: String| text.split_once(": ").map(|(name, value)| (name.to_lowercase(), value.to_owned()));
    let mut request = Request { line, headers: head.filter_map(header).collect(), body: String::new() };
    reader.take(request.header("content-length").parse().unwrap_or(0)).read_to_string(&mut request.body).ok()?;
    Some(request)
}
