//! The model server that a provider's requests go to.

use std::collections::BTreeMap;

use formats::wire::{self, Maker};
use reqwest::Url;

use crate::config::Provider;

#[derive(Clone, Debug)]
pub struct Upstream {
    pub provider: String,
    base_url: String,
}

fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

pub(super) fn makers() -> impl Iterator<Item = Maker> {
    wire::CODECS.iter().filter_map(|codec| codec.maker())
}

impl Upstream {
    /// For a caller that is not the server's own, and so gets none of the credentials in the provider's URL.
    pub fn lent(name: &str, provider: &Provider) -> Self {
        let mut base_url = provider.endpoint.url.clone();
        if let Ok(mut url) = Url::parse(&base_url) {
            url.set_username("").and(url.set_password(None)).ok();
            let pairs = url.query().unwrap_or_default().split('&');
            let versions = pairs.filter(|pair| pair.split('=').next().is_some_and(|name| name.ends_with("version")));
            let query = versions.collect::<Vec<_>>().join("&");
            url.set_query(Some(query.as_str()).filter(|query| !query.is_empty()));
            base_url = url.into();
        }
        Self { provider: name.into(), base_url }
    }

    /// Each maker's upstream: what a program's own variables say, else the configuration, else this process's variables.
    pub fn of_program(own: &BTreeMap<String, String>, providers: &BTreeMap<String, Provider>) -> Vec<Self> {
        let upstream = |maker: Maker| {
            let first = |read: &dyn Fn(&str) -> Option<String>| {
                let values = maker.base_url_variables.iter().filter_map(|name| read(name));
                values.map(|value| value.trim().to_owned()).find(|value| !value.is_empty())
            };
            let configured = providers.get(maker.name).map(|provider| provider.endpoint.url.clone());
            let base_url = first(&|name| own.get(name).cloned())
                .or(configured.filter(|url| url != maker.base_url))
                .or_else(|| first(&|name| std::env::var(name).ok()));
            Self { provider: maker.name.into(), base_url: base_url.unwrap_or_else(|| maker.base_url.into()) }
        };
        makers().map(upstream).collect()
    }

    pub(super) fn base_url(&self) -> &str {
        &self.base_url
    }

    pub(super) fn is_maker(&self) -> bool {
        makers().any(|maker| maker.base_url == self.base_url.trim_end_matches('/'))
    }

    pub(super) fn is_openai(&self) -> bool {
        let url = Url::parse(&self.base_url).ok();
        url.as_ref().and_then(Url::host_str).is_some_and(|host| format!(".{host}").ends_with(".api.openai.com"))
    }

    /// Without anything secret.
    pub(super) fn address(&self) -> String {
        Url::parse(&self.base_url)
            .map_or_else(|_| "an address that is not a URL".into(), |url| url.origin().ascii_serialization())
    }

    /// `path_and_query` starts with a slash.
    pub(super) fn url(&self, path_and_query: &str) -> String {
        let (base, base_query) = self.base_url.split_once('?').unwrap_or((&self.base_url, ""));
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let base = base.trim_end_matches('/');
        let first_segment = path.split('/').nth(1).unwrap_or_default();
        // SDKs disagree on whether a base URL has the API's version.
        let path = match (base.rsplit('/').next(), self.provider.as_str()) {
            (Some(last), _) if is_version(last) && last == first_segment => path[1 + last.len()..].into(),
            (Some(last), _) if is_version(last) => path.to_owned(),
            (_, "anthropic") if first_segment == "messages" => format!("/v1{path}"),
            (_, "gemini") if first_segment == "models" => format!("/v1beta{path}"),
            _ => path.to_owned(),
        };
        let query: Vec<&str> = [query, base_query].into_iter().filter(|query| !query.is_empty()).collect();
        if query.is_empty() { format!("{base}{path}") } else { format!("{base}{path}?{}", query.join("&")) }
    }
}
