//! Secrets Manager's `GetSecretValue`.

use std::time::Duration;

use axum::http;
use base64::prelude::{BASE64_STANDARD, Engine};
use reqsign_aws_v4::RequestSigner;
use reqsign_core::SignRequest;
use serde_json::{Value, json};

use super::{Aws, is_region, sha256_hex};
use crate::https::tidy;

/// Between attempts. Many pods that start at once can be throttled.
const PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];

const DEADLINE: Duration = Duration::from_secs(45);

impl Aws {
    /// `id` is a name, `REGION/name` or an ARN. Blocks, inside a tokio runtime or outside one.
    pub fn secret(&self, id: &str) -> Result<String, String> {
        let (region, id) = split_region(id);
        let region = region.map(str::to_owned).or_else(|| self.default_region()).ok_or(
            "its region is unknown; set AWS_REGION, or write REGION/NAME or the secret's ARN",
        )?;
        // It becomes part of a host's name.
        if !region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
            return Err(format!("{region:?} is not an AWS region"));
        }
        let fetch = || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(|error| error.to_string())?;
            let fetched = runtime
                .block_on(async { tokio::time::timeout(DEADLINE, self.fetch(&region, id)).await });
            runtime.shutdown_background();
            fetched.map_err(|_| format!("AWS did not answer within {DEADLINE:?}"))?
        };
        // A runtime cannot start on a thread that another one is using.
        std::thread::scope(|scope| scope.spawn(fetch).join()).map_err(|_| "its thread failed")?
    }

    async fn fetch(&self, region: &str, id: &str) -> Result<String, String> {
        let credentials = self.credentials().await?;
        let body = json!({"SecretId": id}).to_string();
        let request = http::Request::post(self.endpoint(region))
            .header("content-type", "application/x-amz-json-1.1")
            .header("x-amz-target", "secretsmanager.GetSecretValue")
            .header("x-amz-content-sha256", sha256_hex(body.as_bytes()))
            .body(());
        let unusable = "AWS_ENDPOINT_URL_SECRETS_MANAGER or AWS_ENDPOINT_URL is not a URL";
        let request = request.ok().filter(|it| it.uri().scheme().is_some()).ok_or(unusable)?;
        let (mut head, ()) = request.into_parts();
        RequestSigner::new("secretsmanager", region)
            .sign_request(&self.context, &mut head, Some(&credentials), None)
            .await
            .map_err(|error| format!("cannot sign with the AWS credentials: {error}"))?;

        let mut pauses = PAUSES.into_iter();
        loop {
            let request = http::Request::from_parts(head.clone(), body.clone().into());
            let (problem, is_passing) = match self.context.http_send(request).await {
                Err(error) => (error.to_string(), true),
                Ok(reply) => {
                    let body = serde_json::from_slice(reply.body()).unwrap_or_default();
                    if reply.status().is_success() {
                        return text_of(&body);
                    }
                    explain(reply.status().as_u16(), &body, region)
                }
            };
            tokio::time::sleep(pauses.next().filter(|_| is_passing).ok_or(problem)?).await;
        }
    }

    fn endpoint(&self, region: &str) -> String {
        let set = ["AWS_ENDPOINT_URL_SECRETS_MANAGER", "AWS_ENDPOINT_URL"];
        set.into_iter().find_map(|name| self.context.env_var(name)).unwrap_or_else(|| {
            let domain = match region.split('-').next() {
                Some("cn") => "amazonaws.com.cn",
                Some("eusc") => "amazonaws.eu",
                _ => "amazonaws.com",
            };
            format!("https://secretsmanager.{region}.{domain}/")
        })
    }
}

fn split_region(id: &str) -> (Option<&str>, &str) {
    match id.split_once('/') {
        _ if id.starts_with("arn:") => (id.split(':').nth(3).filter(|it| !it.is_empty()), id),
        Some((region, name)) if is_region(region) => (Some(region), name),
        _ => (None, id),
    }
}

fn text_of(reply: &Value) -> Result<String, String> {
    match (reply["SecretString"].as_str(), reply["SecretBinary"].as_str()) {
        (Some(text), _) => Ok(text.to_owned()),
        (None, Some(base64)) => {
            let text =
                BASE64_STANDARD.decode(base64).ok().and_then(|it| String::from_utf8(it).ok());
            text.ok_or("it is binary, and not UTF-8 text; store it as text".into())
        }
        (None, None) => Err("the reply is not one of Secrets Manager's".into()),
    }
}

/// Also says whether another attempt may do better.
fn explain(status: u16, reply: &Value, region: &str) -> (String, bool) {
    let kind = reply["__type"].as_str().and_then(|kind| kind.rsplit('#').next());
    let advice = match kind.unwrap_or_default() {
        "ResourceNotFoundException" => "; check the name and the region",
        "AccessDeniedException" => "; allow secretsmanager:GetSecretValue on it",
        "DecryptionFailure" => "; allow kms:Decrypt on its key",
        "UnrecognizedClientException" | "InvalidSignatureException" | "ExpiredTokenException" => {
            "; check the AWS credentials and this machine's clock"
        }
        _ => "",
    };
    let message = reply["message"].as_str().or(reply["Message"].as_str()).unwrap_or_default();
    // After a bad signature, further lines quote the request with its session token.
    let message = message.lines().next().map(|line| format!(" ({line})")).unwrap_or_default();
    let said = tidy(&format!("{}{message}", kind.unwrap_or(&status.to_string())));
    let is_passing = status == 429 || status >= 500 || kind == Some("ThrottlingException");
    (format!("Secrets Manager in {region} answered {said}{advice}"), is_passing)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_real_region_is_split_off() {
        let arn = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:us-east-1/key-AbCdEf";
        for (written, region, id) in [
            (arn, Some("eu-west-1"), arn),
            ("us-gov-west-1/prod/key", Some("us-gov-west-1"), "prod/key"),
            ("ap-southeast-2/key", Some("ap-southeast-2"), "key"),
            ("my-app-1/key", None, "my-app-1/key"),
            ("eu-shop-2/key", None, "eu-shop-2/key"),
            ("eu-west-1", None, "eu-west-1"),
        ] {
            assert_eq!(split_region(written), (region, id));
        }
    }
}
