//! `[kafka.oauth]` and `[kafka.msk_iam]`: where the tokens of SASL OAUTHBEARER come from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use secrecy::SecretString;
use serde::Deserialize;
use sinkd_net::https::is_loopback;
use sinkd_net::oauth::Grant;

use crate::snowflake::{check_path, parse_token_url};
use crate::{ConfigError, document, require, values};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Oauth {
    token_url: Option<String>,
    client_id: Option<String>,
    client_secret: Option<SecretString>,
    scope: Option<String>,
    ca_file: Option<String>,
    #[serde(deserialize_with = "values::list")]
    extensions: Vec<String>,
    token_file: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MskIam {
    pub region: Option<String>,
    pub role_arn: Option<String>,
    pub profile: Option<String>,
}

#[derive(Clone)]
pub enum TokenSource {
    Endpoint { grant: Box<Grant>, ca_file: Option<PathBuf> },
    File(PathBuf),
    MskIam(MskIam),
}

#[derive(Clone)]
pub struct Tokens {
    pub source: TokenSource,
    /// Sent to the broker with each token.
    pub extensions: Vec<(String, String)>,
}

impl Tokens {
    pub(super) fn new(
        oauth: Option<Oauth>,
        msk_iam: Option<MskIam>,
        folder: &Path,
    ) -> Result<Option<Self>, ConfigError> {
        match (oauth, msk_iam) {
            (None, None) => Ok(None),
            (Some(oauth), None) => oauth.tokens(folder).map(Some),
            (None, Some(iam)) => iam.tokens().map(Some),
            _ => Err("set only one of [kafka.oauth] and [kafka.msk_iam]".into()),
        }
    }
}

impl Oauth {
    fn tokens(self, folder: &Path) -> Result<Tokens, ConfigError> {
        let locate = |path: String| document::locate(folder, &path);
        check_path("kafka.oauth.ca_file", self.ca_file.as_deref())?;
        let source = match (self.token_file, self.token_url, self.client_id, self.client_secret) {
            (Some(path), None, None, None) => TokenSource::File(locate(path)),
            (None, Some(url), Some(client_id), Some(client_secret)) => {
                let token_url = parse_token_url("kafka.oauth.token_url", &url)?;
                require!(
                    token_url.scheme() == "https" || is_loopback(&token_url),
                    "kafka.oauth.token_url would carry the client's secret unencrypted; use https://"
                );
                let grant = Grant {
                    section: "kafka.oauth",
                    token_url,
                    client_id: client_id.trim().into(),
                    client_secret,
                    refresh_token: None,
                    scope: self.scope.filter(|scope| !scope.trim().is_empty()),
                };
                TokenSource::Endpoint { grant: grant.into(), ca_file: self.ca_file.map(locate) }
            }
            _ => {
                let problem = "[kafka.oauth] takes either token_url, client_id and client_secret, or token_file";
                return Err(problem.into());
            }
        };
        let extensions = self.extensions.iter().map(|pair| extension(pair));
        Ok(Tokens { source, extensions: extensions.collect::<Result<_, _>>()? })
    }
}

/// Parses one SASL extension, by the rules of RFC 7628.
fn extension(pair: &str) -> Result<(String, String), ConfigError> {
    let (key, value) = pair.split_once('=').unwrap_or_default();
    let (key, value) = (key.trim(), value.trim());
    require!(
        !["", "auth"].contains(&key)
            && key.bytes().all(|byte| byte.is_ascii_alphabetic())
            && value.bytes().all(|byte| matches!(byte, b' '..=b'~')),
        "kafka.oauth.extensions: write each like \"logicalCluster=lkc-123\", with a name of letters \
         other than \"auth\" and an ASCII value"
    );
    Ok((key.into(), value.into()))
}

impl MskIam {
    fn tokens(self) -> Result<Tokens, ConfigError> {
        let tidy = |text: Option<String>| Some(text?.trim().to_owned()).filter(|it| !it.is_empty());
        let region = tidy(self.region).map(|region| region.to_lowercase());
        let (role_arn, profile) = (tidy(self.role_arn), tidy(self.profile));
        require!(
            region.iter().flat_map(|it| it.chars()).all(|c| c.is_ascii_alphanumeric() || c == '-'),
            "kafka.msk_iam.region is not a region; write it like \"eu-west-1\""
        );
        require!(
            role_arn.as_ref().is_none_or(|arn| arn.starts_with("arn:") && arn.contains(":role/")),
            "kafka.msk_iam.role_arn is not a role's ARN; write it like \
             \"arn:aws:iam::111122223333:role/sinkd\""
        );
        let source = TokenSource::MskIam(Self { region, role_arn, profile });
        Ok(Tokens { source, extensions: Vec::new() })
    }
}

/// Makes librdkafka's properties agree with whether there are tokens.
pub(super) fn settle_mechanism(
    client: &mut BTreeMap<String, String>,
    has_tokens: bool,
) -> Result<(), ConfigError> {
    const NAMES: [&str; 2] = ["sasl.mechanism", "sasl.mechanisms"];
    let mut mechanisms = Vec::new();
    for (_, value) in client.iter_mut().filter(|(name, _)| NAMES.contains(&name.as_str())) {
        *value = value.trim().to_uppercase();
        mechanisms.push(value.clone());
    }
    for mechanism in &mechanisms {
        require!(
            mechanism != "AWS_MSK_IAM",
            "AWS_MSK_IAM is Java's mechanism; remove \"sasl.mechanism\" from [kafka.client], and \
             have a [kafka.msk_iam] section"
        );
        let is_bearer = mechanism == "OAUTHBEARER";
        require!(
            is_bearer || !has_tokens,
            "[kafka.oauth] and [kafka.msk_iam] use OAUTHBEARER; remove \"sasl.mechanism\" from \
             [kafka.client]"
        );
        require!(
            has_tokens || !is_bearer || client.contains_key("enable.sasl.oauthbearer.unsecure.jwt"),
            "OAUTHBEARER needs tokens; add a [kafka.oauth] or [kafka.msk_iam] section"
        );
    }
    if has_tokens {
        if mechanisms.is_empty() {
            client.insert(NAMES[0].into(), "OAUTHBEARER".into());
        }
        let protocol = client.entry("security.protocol".into()).or_insert("SASL_SSL".into());
        require!(
            protocol.trim().to_uppercase().starts_with("SASL_"),
            "[kafka.oauth] and [kafka.msk_iam] need SASL; set \"security.protocol\" in \
             [kafka.client] to SASL_SSL, or remove it"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing::parse_with;

    #[test]
    fn tokens_bring_their_mechanism() {
        let client = parse_with("[kafka.msk_iam]", &[]).unwrap().kafka.client;
        assert_eq!(
            [&client["security.protocol"], &client["sasl.mechanism"]],
            ["SASL_SSL", "OAUTHBEARER"]
        );
    }

    #[test]
    fn mistakes_name_the_fix_and_no_secret() {
        let client = "oauth.client_id = 'a'\noauth.client_secret = 'hunter2'\noauth.token_url";
        for (rest, expected) in [
            ("oauth.client_secret = 'hunter2'", "takes either token_url"),
            (&format!("{client} = 'http://idp.test/token'"), "unencrypted"),
            (&format!("{client} = 'https://a:hunter2@idp.test'"), "with no login"),
            ("oauth.token_file = 't'\noauth.extensions = ['hunter2']", "write each like"),
            ("oauth.token_file = 't'\n[kafka.msk_iam]", "only one of"),
            ("msk_iam.role_arn = 'sinkd'", "not a role's ARN"),
            ("msk_iam.region = 'evil.test/'", "not a region"),
            ("msk_iam = {}\nclient.sasl.mechanism = 'PLAIN'", "use OAUTHBEARER"),
            ("msk_iam = {}\nclient.security.protocol = 'ssl'", "need SASL"),
            ("client.sasl.mechanism = 'aws_msk_iam'", "[kafka.msk_iam]"),
            ("client.sasl.mechanisms = 'OAUTHBEARER'", "needs tokens"),
        ] {
            let found = parse_with(rest, &[]).err().unwrap_or_else(|| panic!("accepted: {rest}"));
            assert!(found.contains(expected) && !found.contains("hunter2"), "{rest}: {found}");
        }
    }
}
