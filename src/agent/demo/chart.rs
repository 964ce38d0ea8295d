//! Draws the demo's bar chart.

const WIDTH: f64 = 360.0;
const LONGEST_BAR: f64 = 220.0;
const ROW: f64 = 34.0;

/// An SVG of amounts in dollars. The title and labels must hold no markup.
pub fn bars(title: &str, values: &[(String, f64)]) -> String {
    let (largest, height) =
        (values.iter().map(|(_, value)| *value).fold(1.0, f64::max), 56.0 + ROW * values.len() as f64);
    let bar = |(row, (label, value)): (usize, &(String, f64))| {
        let (top, length) = (44.0 + ROW * row as f64, LONGEST_BAR * value / largest);
        let (baseline, end) = (top + 16.0, 68.0 + length);
        format!(
            r##"<text x="16" y="{baseline}">{label}</text><rect x="60" y="{top}" width="{length:.1}" height="22" rx="4" fill="#7c3aed"/><text x="{end:.1}" y="{baseline}">${value:.2}</text>"##
        )
    };
    let bars: String = values.iter().enumerate().map(bar).collect();
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="#1f2328"><rect width="100%" height="100%" fill="#fff"/><text x="16" y="26" font-weight="bold">{title}</text>{bars}</svg>"##
    )
}
