//! A stand-in for an identity provider, with the client `sinkd` and the scope `kafka`. Its tokens
//! are the unsigned JWTs that Kafka's own validator takes.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use serde_json::json;

use super::server::serve;

pub struct Provider {
    pub token_url: String,
    expiries: Arc<Mutex<Vec<i64>>>,
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

pub fn token(seconds_left: i64) -> String {
    let claims = json!({"sub": "sinkd", "scope": "kafka", "exp": now() + seconds_left});
    let parts = [json!({"alg": "none"}), claims];
    parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()) + ".").concat()
}

impl Provider {
    pub fn start(seconds: i64) -> Self {
        let expiries = Arc::new(Mutex::new(Vec::new()));
        let issued = expiries.clone();
        let url = serve(move |request| {
            let login = request.header("authorization").trim_start_matches("Basic ");
            let login = String::from_utf8(BASE64_STANDARD.decode(login).unwrap()).unwrap();
            if login != "sinkd:hunter2+/=" {
                let refusal = json!({"error": "invalid_client", "error_description": login});
                return (401, refusal.to_string());
            }
            if request.body != "grant_type=client_credentials&scope=kafka" {
                return (400, json!({"error": "invalid_scope"}).to_string());
            }
            issued.lock().push(now() + seconds);
            // It overstates the lifetime, and as a string.
            (200, json!({"access_token": token(seconds), "expires_in": "3600"}).to_string())
        });
        Self { token_url: format!("{url}/oauth2/token"), expiries }
    }

    pub fn expired_tokens(&self) -> usize {
        self.expiries.lock().iter().filter(|expiry| **expiry <= now()).count()
    }
}
