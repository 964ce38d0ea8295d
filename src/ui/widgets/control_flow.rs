//! Views that come and go. They are type-erased, which keeps the bundle small.

use leptos::prelude::*;

/// Rebuilds what it shows whenever anything that it reads changes.
pub fn dynamic(build: impl Fn() -> Option<AnyView> + Send + Sync + 'static) -> AnyView {
    fn erased(build: std::sync::Arc<dyn Fn() -> Option<AnyView> + Send + Sync>) -> AnyView {
        // Keyed by a count, so that a new view replaces the old one instead of being patched into its elements.
        let builds = StoredValue::new(0_u32);
        (move || {
            builds.update_value(|count| *count += 1);
            let view = std::sync::Mutex::new(build());
            leptos::tachys::view::keyed::keyed(
                [builds.get_value()],
                |count| *count,
                move |_, _| (|_| (), view.lock().ok().and_then(|mut it| it.take())),
            )
        })
        .into_any()
    }
    erased(std::sync::Arc::new(build))
}

/// Shows `build()` while `condition` holds.
pub fn when(
    condition: impl Fn() -> bool + Send + Sync + 'static,
    build: impl Fn() -> AnyView + Send + Sync + 'static,
) -> AnyView {
    fn erased(
        condition: Box<dyn Fn() -> bool + Send + Sync>,
        build: Box<dyn Fn() -> AnyView + Send + Sync>,
    ) -> AnyView {
        let holds = Memo::new(move |_| condition());
        (move || holds.get().then(|| untrack(&build))).into_any()
    }
    erased(Box::new(condition), Box::new(build))
}
