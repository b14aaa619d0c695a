//! Tracy's client, and in place of its server a thread that takes the data and throws it away.

use crate::measure::{Figures, measure};
use e2e::{Cmd, checkout, wait_until};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;

const GREETING: &[u8] = b"TracyPrf";
const PROTOCOL_VERSION: u32 = 83;
/// How the client's last message starts: an LZ4 block of two bytes that holds one literal.
const FAREWELL: [u8; 5] = [2, 0, 0, 0, 0x10];

pub struct Tracy {
    library: PathBuf,
}

impl Tracy {
    pub fn new() -> Self {
        let target = checkout().join("target/tracy");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--release", "--locked", "--target-dir"]).arg(&target);
        let status = cargo.current_dir(checkout().join("benches/tracy")).status().expect("cargo runs");
        assert!(status.success(), "cannot build Tracy's client");
        Self { library: target.join("release/libbench_tracy.so") }
    }

    /// `cpu_ns` includes the client's thread that compresses and sends, and nothing for a server.
    pub fn record(&self, command: Cmd) -> Figures {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|unused| unused.local_addr());
        let address = address.expect("a free port");
        let server = std::thread::spawn(move || take_all(address).expect("Tracy's client sends to its end"));
        let figures = measure(command.preload(&self.library).env("TRACY_PORT", address.port().to_string()));
        server.join().expect("the server's thread");
        figures
    }
}

fn take_all(address: SocketAddr) -> std::io::Result<()> {
    let mut client = None;
    wait_until("Tracy's client listens", || {
        client = TcpStream::connect(address).ok();
        client.is_some()
    });
    let mut client = client.expect("a connection");
    client.write_all(&[GREETING, &PROTOCOL_VERSION.to_le_bytes()].concat())?;
    let (mut buffer, mut latest) = (vec![0; 1 << 20], Vec::new());
    while !latest.starts_with(&FAREWELL) {
        let length @ 1.. = client.read(&mut buffer)? else {
            return Err(std::io::ErrorKind::UnexpectedEof.into());
        };
        latest.extend(&buffer[length.saturating_sub(FAREWELL.len() + 1)..length]);
        latest.drain(..latest.len().saturating_sub(FAREWELL.len() + 1));
    }
    Ok(())
}
