//! Links from a figure to exactly the turns that it counts.

use trace::{
    Time,
    condition::{Check, Condition, exactly},
    page::filters_in,
};

use crate::ui::{
    api, clock, filters,
    query::{Pairs, href},
};

/// The filters that some figures were added up under.
#[derive(Clone, PartialEq)]
pub struct Links(Pairs);

fn condition(key: &str, value: &str) -> Option<Condition> {
    Condition::read(key, value).ok().flatten()
}

/// The filter for one group of turns. Those with no value are a group too.
pub fn group_filter(key: &str, name: Option<&str>) -> (String, String) {
    name.map_or_else(|| ("lacks".into(), key.into()), |name| (key.into(), exactly(key, name)))
}

impl Links {
    /// A range such as the last hour is fixed at `now`.
    pub fn new(pairs: Pairs, now: Time) -> Self {
        Self(filters_in(pairs, now))
    }

    pub fn pairs(&self) -> &Pairs {
        &self.0
    }

    pub fn and(&self, more: &[(impl AsRef<str>, impl AsRef<str>)]) -> Self {
        let mut pairs = self.0.clone();
        // `tool` would also say whose arguments and results those filters are about.
        let filters_steps =
            pairs.iter().filter_map(|(key, value)| condition(key, value)).any(|it| matches!(it.check, Check::Step(_)));
        for (key, value) in more.iter().map(|(key, value)| (key.as_ref(), value.as_ref())) {
            let is_single = |key: &str, value: &str| condition(key, value).is_none();
            if pairs.iter().any(|(old, its)| old == key && its == value) {
                continue;
            }
            pairs.retain(|(old, its)| !(old == key && is_single(old, its) && is_single(key, value)));
            pairs.push((if key == "tool" && filters_steps { "other_tool" } else { key }.into(), value.into()));
        }
        Self(pairs)
    }

    /// Insights leaves forks out unless they are asked for, and a list does not.
    pub fn to(&self, more: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
        let mut pairs = self.and(more).0;
        if pairs.iter().all(|(key, _)| key != "forks") {
            pairs.push(("forks".into(), "false".into()));
        }
        href("/traces", &pairs)
    }

    pub fn to_all(&self) -> String {
        self.to(&Pairs::new())
    }

    pub fn to_groups(&self, key: &str) -> String {
        href("/insights", &self.and(&[("group_by", key)]).0)
    }

    /// The address of these turns' figures.
    pub fn request(&self, now: Time, group_by: Option<&str>) -> api::Result<String> {
        let filter = filters::to_filter(&self.0, now)?.to_query();
        let offset = clock::utc_offset_minutes(now).to_string();
        Ok(format!(
            "{}&{filter}",
            href(
                "/api/v1/insights",
                &[("utc_offset_minutes", offset.as_str()), ("group_by", group_by.unwrap_or_default())]
            )
        ))
    }
}
