//! Untrusted markdown as safe HTML: markup in it is text, only web links are links, and no image loads.

use pulldown_cmark::{CowStr, Event, Options, Parser, Tag, TagEnd};
use unicode_segmentation::UnicodeSegmentation;

const DEEPEST: usize = 32;

fn opening_link(url: &str, is_image: bool) -> Event<'static> {
    let is_web = ["http://", "https://", "mailto:"]
        .iter()
        .any(|scheme| url.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme)));
    let url = url.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;");
    let target =
        if is_web { format!(r#" href="{url}" target="_blank" rel="noopener noreferrer""#) } else { String::new() };
    Event::InlineHtml(format!("<a{target}>{}", if is_image { "Open image: " } else { "" }).into())
}

/// The HTML, and whether it was cut at `limit` characters of visible text.
pub fn to_html(source: &str, limit: Option<usize>) -> (String, bool) {
    let (mut events, mut open, mut left) = (Vec::new(), Vec::new(), limit.unwrap_or(usize::MAX));
    let (mut is_cut, mut skipped) = (false, 0);
    let mut fit = |text: &CowStr| {
        let end = limit.and_then(|_| text.grapheme_indices(true).nth(left)).map(|(at, _)| at);
        left -= limit.map_or(0, |_| text.graphemes(true).take(left).count());
        (CowStr::from(end.map_or_else(|| text.to_string(), |end| format!("{}…", &text[..end]))), end.is_some())
    };
    for event in
        Parser::new_ext(source, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS)
    {
        match event {
            // Nesting without end would overflow the stack when the page is patched.
            Event::Start(_) if open.len() >= DEEPEST => skipped += 1,
            Event::End(_) if skipped > 0 => skipped -= 1,
            Event::Start(tag) => {
                let (start, end) = match tag {
                    Tag::Link { dest_url, .. } => (opening_link(&dest_url, false), Event::InlineHtml("</a>".into())),
                    Tag::Image { dest_url, .. } => (opening_link(&dest_url, true), Event::InlineHtml("</a>".into())),
                    Tag::HtmlBlock => (Event::Start(Tag::Paragraph), Event::End(TagEnd::Paragraph)),
                    // A message's headings are not the page's.
                    Tag::Heading { .. } => (Event::Html(r#"<p class="heading">"#.into()), Event::Html("</p>".into())),
                    other => (Event::Start(other.clone()), Event::End(other.to_end())),
                };
                events.push(start);
                open.push(end);
            }
            Event::End(_) => events.extend(open.pop()),
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                let (text, was_cut) = fit(&text);
                is_cut = was_cut;
                events.push(Event::Text(text));
            }
            Event::Code(code) => {
                let (code, was_cut) = fit(&code);
                is_cut = was_cut;
                events.push(Event::Code(code));
            }
            Event::SoftBreak => events.push(Event::HardBreak),
            Event::TaskListMarker(is_done) => events.push(Event::Text(if is_done { "☑ " } else { "☐ " }.into())),
            other => events.push(other),
        }
        if is_cut {
            break;
        }
    }
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events.into_iter().chain(open.into_iter().rev()));
    (html, is_cut)
}

#[cfg(test)]
mod tests {
    use super::to_html;

    #[test]
    fn markup_script_links_and_images_stay_inert() {
        let (html, _) = to_html(
            "<script>x()</script>\n\n<img src=x onerror=y> [a](javascript:z) ![b](https://e.example/\"c.png)",
            None,
        );
        for forbidden in ["<script", "<img", "javascript:", "/\"c"] {
            assert!(!html.contains(forbidden), "{html}");
        }
        assert!(html.contains("&lt;script&gt;x()") && html.contains("Open image: b"), "{html}");
    }

    #[test]
    fn a_clamp_counts_visible_characters_and_closes_what_is_open() {
        assert_eq!(to_html("a **b👍🏽c** d", Some(4)), ("<p>a <strong>b👍🏽…</strong></p>\n".into(), true));
        assert_eq!(to_html("**abcd**", Some(4)), ("<p><strong>abcd</strong></p>\n".into(), false));
    }
}
