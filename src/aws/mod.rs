//! The little of AWS that sinkd uses: its credential chain, Secrets Manager and tokens for MSK.

mod host;
mod msk;
mod secrets;

use std::collections::BTreeMap;

use reqsign_aws_v4::{
    AssumeRoleCredentialProvider, Credential, DefaultCredentialProvider, RequestSigner,
    StaticCredentialProvider,
};
use reqsign_core::{Context, ProvideCredential, Signer};

use crate::https::tidy;
pub(crate) use msk::region_of_broker;

/// The name that CloudTrail shows. MSK refuses a re-authentication under another.
const ROLE_SESSION: &str = "sinkd";

/// AWS as a set of environment variables describes it.
pub(crate) struct Aws {
    context: Context,
    profile: Option<String>,
}

impl Aws {
    pub fn new(environment: &BTreeMap<String, String>, profile: Option<String>) -> Self {
        Self { context: host::context(environment), profile }
    }

    pub fn default_region(&self) -> Option<String> {
        self.context.env_var("AWS_REGION").or_else(|| self.context.env_var("AWS_DEFAULT_REGION"))
    }

    /// Asked for afresh each time. Callers come minutes apart, and want the longest life left.
    pub async fn credentials(&self) -> Result<Credential, String> {
        let chain = DefaultCredentialProvider::builder();
        let chain = match &self.profile {
            // A misspelt profile must not end in some other identity.
            Some(name) => chain.no_env().no_ecs().no_imds().with_profile(name),
            None => chain,
        };
        let found = chain.build().provide_credential(&self.context).await;
        let found = found.map_err(|error| format!("no AWS credentials: {}", describe(&error)))?;
        found.ok_or_else(|| match &self.profile {
            Some(name) => format!("no AWS credentials in the profile {name:?}; check ~/.aws"),
            None => {
                "no AWS credentials; give this pod or machine an IAM role, or set AWS_PROFILE, \
                     or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
                    .into()
            }
        })
    }

    async fn assume_role(&self, role_arn: &str, region: &str) -> Result<Credential, String> {
        let own = self.credentials().await?;
        let mut keys = StaticCredentialProvider::new(&own.access_key_id, &own.secret_access_key);
        if let Some(token) = &own.session_token {
            keys = keys.with_session_token(token);
        }
        let signer = Signer::new(self.context.clone(), keys, RequestSigner::new("sts", region));
        let role = AssumeRoleCredentialProvider::new(role_arn.into(), signer)
            .with_role_session_name(ROLE_SESSION.into())
            .with_region(region.into())
            .with_regional_sts_endpoint();
        let assumed = role.provide_credential(&self.context).await;
        assumed
            .map_err(|error| describe(&error))
            .and_then(|it| it.ok_or("no answer".into()))
            .map_err(|cause| {
                format!("cannot assume {role_arn}: {cause}; check the role's trust policy")
            })
    }
}

fn describe(error: &reqsign_core::Error) -> String {
    tidy(&format!("{error} ({})", error.kind()))
}

/// Such as `eu-west-1` or `us-gov-east-1`. A secret's name may well start with `my-app-1/`.
pub(crate) fn is_region(text: &str) -> bool {
    const AREAS: [&str; 12] =
        ["af", "ap", "ca", "cn", "eu", "eusc", "il", "me", "mx", "sa", "us", "nz"];
    const DIRECTIONS: [&str; 5] = ["north", "south", "east", "west", "central"];
    let parts: Vec<&str> = text.split('-').collect();
    let ([area, direction, number] | [area, _, direction, number]) = parts[..] else {
        return false;
    };
    AREAS.contains(&area)
        && DIRECTIONS.iter().any(|start| direction.starts_with(start))
        && number.parse::<u8>().is_ok()
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn sha256_hex(bytes: &[u8]) -> String {
    hex(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
