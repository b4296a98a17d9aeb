//! A broker whose replies pass through the test.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::kafka::Kafka;

/// `on_reply` sees each piece that the broker sends to any client, and may change it.
pub fn relayed_kafka(on_reply: impl Fn(&mut [u8]) + Clone + Send + 'static) -> Kafka {
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let advertised = relay.local_addr().unwrap();
    Kafka::private(|port, _| {
        std::thread::spawn(move || {
            for client in relay.incoming().flatten() {
                if let Ok(broker) = TcpStream::connect(("127.0.0.1", port)) {
                    copy(client.try_clone().unwrap(), broker.try_clone().unwrap(), |_| {});
                    copy(broker, client, on_reply.clone());
                }
            }
        });
        vec![format!("advertised.listeners=PLAINTEXT://{advertised}")]
    })
}

fn copy(mut from: TcpStream, mut to: TcpStream, look: impl Fn(&mut [u8]) + Send + 'static) {
    std::thread::spawn(move || {
        let mut chunk = vec![0; 1 << 16];
        let _ = to.set_nodelay(true);
        while let Ok(length @ 1..) = from.read(&mut chunk) {
            look(&mut chunk[..length]);
            if to.write_all(&chunk[..length]).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
