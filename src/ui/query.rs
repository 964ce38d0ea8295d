//! The page's URL, which holds its filters and selection.

use leptos::prelude::*;
use leptos_router::{NavigateOptions, hooks::use_location};

pub type Pairs = Vec<(String, String)>;

#[derive(Clone, Copy)]
pub struct Query {
    path: &'static str,
    pairs: Memo<Pairs>,
    navigate: Callback<(String, bool)>,
}

pub fn href(path: &str, pairs: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let encode = trace::links::encode;
    let pairs = pairs.iter().filter(|(_, value)| !value.as_ref().is_empty());
    pairs.zip(std::iter::once('?').chain(std::iter::repeat('&'))).fold(path.to_owned(), |url, ((key, value), sign)| {
        format!("{url}{sign}{}={}", encode(key.as_ref()), encode(value.as_ref()))
    })
}

impl Query {
    pub fn of_page(path: &'static str) -> Self {
        let (location, navigate) = (use_location(), leptos_router::hooks::use_navigate());
        let pairs = Memo::new(move |before: Option<&Pairs>| match before {
            // While another page comes in, this one must not act on that page's query.
            Some(before) if location.pathname.get() != path => before.clone(),
            _ => serde_urlencoded::from_str(location.search.get().trim_start_matches('?')).unwrap_or_default(),
        });
        let navigate = Callback::new(move |(url, replace): (String, bool)| {
            navigate(&url, NavigateOptions { replace, scroll: false, ..NavigateOptions::default() });
        });
        let query = Self { path, pairs, navigate };
        provide_context(query);
        query
    }

    pub fn pairs(self) -> Pairs {
        self.pairs.get()
    }

    pub fn get(self, key: &str) -> Option<String> {
        self.pairs.read().iter().find(|(name, value)| name == key && !value.is_empty()).map(|(_, value)| value.clone())
    }

    pub fn memo(self, key: &'static str) -> Memo<Option<String>> {
        Memo::new(move |_| self.get(key))
    }

    /// This page with some values changed. An empty value is left out.
    pub fn with(self, changes: &[(&str, &str)]) -> String {
        let mut pairs = self.pairs();
        pairs.retain(|(key, _)| changes.iter().all(|(changed, _)| changed != key));
        pairs.extend(changes.iter().map(|&(key, value)| (key.into(), value.into())));
        href(self.path, &pairs)
    }

    /// This page with other pairs in place of those that `is_replaced` picks. A key may come several times.
    pub fn replacing(self, is_replaced: &dyn Fn(&str, &str) -> bool, new: Pairs) -> String {
        let mut pairs = self.pairs.get_untracked();
        pairs.retain(|(key, value)| !is_replaced(key, value));
        pairs.extend(new);
        href(self.path, &pairs)
    }

    pub fn go(self, url: String) {
        self.navigate.run((url, false));
    }

    /// Adds a step to the browser's history.
    pub fn push(self, changes: &[(&str, &str)]) {
        self.go(untrack(|| self.with(changes)));
    }

    pub fn set(self, changes: &[(&str, &str)]) {
        self.go_in_place(untrack(|| self.with(changes)));
    }

    /// Adds no step to the browser's history.
    pub fn go_in_place(self, url: String) {
        self.navigate.run((url, true));
    }
}
