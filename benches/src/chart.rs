//! The README's bar chart.

const ROW_HEIGHT: usize = 34;
const BAR_LEFT: f64 = 220.0;
const BAR_WIDTH_MAX: f64 = 400.0;

/// Renders an SVG image with one bar for each label and rate in `bars`.
pub fn render_bar_chart(title: &str, bars: &[(String, f64)]) -> String {
    let height = bars.len() * ROW_HEIGHT + 60;
    let max_rate = bars.iter().map(|(_, rate)| *rate).fold(1.0, f64::max);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='700' height='{height}' role='img' \
         font-family='system-ui, sans-serif' font-size='14' fill='#1f2933'>\n<title>{title}</title>\n\
         <rect width='700' height='{height}' rx='8' fill='#fff'/>\n\
         <text x='16' y='28' font-weight='600'>{title}</text>\n"
    );
    for (index, (label, rate)) in bars.iter().enumerate() {
        let top = 48 + index * ROW_HEIGHT;
        let width = rate / max_rate * BAR_WIDTH_MAX;
        let color = if label.starts_with("draftfence") { "#0b6e4f" } else { "#9aa5b1" };
        let text_baseline = top + 17;
        let rate_left = BAR_LEFT + width + 8.0;
        svg += &format!(
            "<text x='16' y='{text_baseline}'>{label}</text>\
             <rect x='{BAR_LEFT}' y='{top}' width='{width:.0}' height='24' rx='3' fill='{color}'/>\
             <text x='{rate_left:.0}' y='{text_baseline}'>{}</text>\n",
            format_rate(*rate)
        );
    }
    svg + "</svg>\n"
}

/// Formats `rate` with three significant digits and a thousands separator, as in `12,300`.
pub fn format_rate(rate: f64) -> String {
    let precision = match rate {
        ..1000.0 => 1.0,
        ..10_000.0 => 10.0,
        _ => 100.0,
    };
    let mut digits = format!("{:.0}", (rate / precision).round() * precision);
    if digits.len() > 3 {
        digits.insert(digits.len() - 3, ',');
    }
    digits
}
