//! Wakes a client's broker threads. A resume does not, so they can sleep for a second before they fetch.
//!
//! librdkafka has no call for this, but setting the SASL login wakes them all and sends nothing.

use std::ffi::CString;

use rdkafka::ClientConfig;
use rdkafka::bindings as sys;
use rdkafka::client::NativeClient;

use super::c_string;

pub(crate) struct BrokerWaker {
    /// The client's own user name and password. A client that has none never uses them.
    login: [CString; 2],
}

impl BrokerWaker {
    pub fn new(settings: &ClientConfig) -> Self {
        let setting = |name| c_string(settings.get(name).unwrap_or_default());
        Self { login: ["sasl.username", "sasl.password"].map(setting) }
    }

    /// `client` was made from the same settings.
    pub fn wake(&self, client: &NativeClient) {
        let [user, password] = self.login.each_ref().map(|it| it.as_ptr());
        // SAFETY: the strings are copied, under the lock that their readers take. Only null ones give an error to free.
        unsafe { sys::rd_kafka_sasl_set_credentials(client.ptr(), user, password) };
    }
}

#[cfg(test)]
mod tests {
    use rdkafka::consumer::{BaseConsumer, Consumer};

    use super::super::live;
    use super::*;

    #[test]
    fn waking_keeps_the_login() {
        let mut settings = ClientConfig::new();
        settings.set("sasl.username", "12").set("sasl.password", "34");
        let consumer: BaseConsumer = settings.create().unwrap();
        let client = consumer.client().native_client();
        BrokerWaker::new(&settings).wake(client);
        let login = [c"sasl.username", c"sasl.password"].map(|name| live::number(client, name));
        assert_eq!(login, [12, 34]);
    }
}
