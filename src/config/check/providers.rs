//! The built-in providers, and the `[providers]` tables that add to them or change them.

use std::collections::BTreeMap;

use formats::wire::{self, Maker};

use super::values::{Checked, Variables};
use crate::config::{
    checked::Provider,
    file::{self, Name},
    problem::{Fault, UnknownName},
};

pub fn check(
    tables: &BTreeMap<Name, file::Provider>,
    variables: &mut Variables,
) -> Checked<BTreeMap<String, Provider>> {
    let mut providers = BTreeMap::new();
    for codec in wire::CODECS {
        if let Some(maker) = codec.maker() {
            providers.insert(maker.name.to_owned(), built_in(codec.api(), maker, variables));
        }
    }
    for (name, table) in tables {
        let lowered = name.get_ref().to_lowercase();
        if lowered.trim().is_empty() || lowered == "demo" || lowered.contains(':') {
            return Err(Fault::at(name, "a provider needs a name other than `demo`, with no colon"));
        }
        let provider = configured(name, table, providers.remove(&lowered), variables)?;
        providers.insert(lowered, provider);
    }
    variables.secrets.extend(providers.values().filter_map(|provider| provider.key.clone()));
    Ok(providers)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn built_in(api: &'static str, maker: Maker, variables: &mut Variables) -> Provider {
    let url = variable(maker.base_url_variables[0]).unwrap_or_else(|| maker.base_url.into());
    Provider {
        api,
        endpoint: variables.address(url.clone(), url.trim_end_matches('/')),
        key: variable(maker.key_variable),
        maker: Some(maker),
        url_setting: maker.base_url_variables[0].into(),
        key_setting: maker.key_variable.into(),
    }
}

fn configured(
    name: &Name,
    table: &file::Provider,
    built_in: Option<Provider>,
    variables: &mut Variables,
) -> Checked<Provider> {
    let setting = |key: &str| format!("`{key}` under [providers.{name}]");
    let api = table.api.as_ref().map(api_named).transpose()?;
    let endpoint = table.base_url.as_ref().map(|url| variables.endpoint(url, &table.headers)).transpose()?;
    let mut provider = match (built_in, api, endpoint.clone()) {
        (Some(built_in), ..) => built_in,
        (None, Some(api), Some(endpoint)) => Provider {
            api,
            endpoint,
            key: None,
            maker: None,
            url_setting: setting("base_url"),
            key_setting: setting("api_key"),
        },
        (None, None, _) => {
            let apis: Vec<&str> = wire::CODECS.iter().map(|codec| codec.api()).collect();
            return Err(Fault::at(name, format!("the provider `{name}` needs an `api`, one of: {}", apis.join(", "))));
        }
        (None, _, None) => return Err(Fault::at(name, format!("the provider `{name}` needs a `base_url`"))),
    };
    if let Some(api) = api {
        provider.api = api;
        provider.maker = None;
    }
    if let Some(endpoint) = endpoint {
        provider.endpoint = endpoint;
        provider.url_setting = setting("base_url");
    }
    provider.endpoint.headers = variables.headers(&table.headers)?;
    if let Some(written) = &table.api_key {
        let key = variables.expand_secret(written)?.trim().to_owned();
        if key.contains(char::is_control) {
            return Err(Fault::at(written, "the `api_key` has a character that HTTP does not allow"));
        }
        provider.key = Some(key).filter(|key| !key.is_empty());
        provider.key_setting = setting("api_key");
    }
    Ok(provider)
}

fn api_named(name: &Name) -> Checked<&'static str> {
    let apis = wire::CODECS.iter().map(|codec| codec.api());
    let codec = wire::codec(&name.get_ref().trim().to_lowercase());
    codec.map(|codec| codec.api()).ok_or_else(|| Fault::at(name, UnknownName::new("api", name.get_ref(), apis)))
}
