//! The speed-ups over glibc as an SVG bar chart.

use crate::figures::{Figures, Measured};
use crate::plan::Kind;
use crate::sample::{GLIBC, SOGRAFT};

const WIDTH: f64 = 800.0;
/// The bars' area.
const LEFT: f64 = 250.0;
const RIGHT: f64 = 690.0;
const TOP: f64 = 84.0;
const LINE: f64 = 15.0;

/// It brings its own background, since a page's theme need not be the system's.
const STYLE: &str = "
text { font: 12px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 15px; font-weight: 600 }
.work { font-size: 13px; text-anchor: end }
.tick { text-anchor: middle }
.sograft-value { font-weight: 700 }
.back { fill: #fff; stroke: #d0d7de }
.grid { stroke: #d0d7de }
.glibc { stroke: #1f2328 }
.sograft { fill: #1f6feb }
.static-glibc { fill: #4f94f5 }
.static-musl { fill: #80b5ff }
.elf_loader { fill: #d98a1f }
.dlopen-rs { fill: #8c959f }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 }
  .back { fill: #0d1117; stroke: #3d444d }
  .grid { stroke: #3d444d }
  .glibc { stroke: #e6edf3 }
}
";

/// Between two powers of ten, logarithmic, so that a loss is as long as the same gain.
struct Axis {
    low: f64,
    high: f64,
}

impl Axis {
    fn holding(ratios: impl Iterator<Item = f64> + Clone) -> Axis {
        let powers = ratios.map(libm::log10);
        Axis {
            low: libm::floor(powers.clone().fold(0.0, f64::min)),
            high: libm::ceil(powers.fold(1.0, f64::max)),
        }
    }

    fn place(&self, ratio: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * (libm::log10(ratio) - self.low) / (self.high - self.low)
    }
}

fn text(class: &str, x: f64, y: f64, content: &str) -> String {
    format!("<text class=\"{class}\" x=\"{x:.1}\" y=\"{y}\">{content}</text>\n")
}

fn bar(class: &str, left: f64, width: f64, top: f64) -> String {
    format!(
        "<rect class=\"{class}\" x=\"{left:.1}\" y=\"{top}\" width=\"{width:.1}\" height=\"12\"/>\n"
    )
}

fn others(figures: Figures<'_>) -> impl Iterator<Item = &'static str> + Clone {
    let contenders = figures.measured.contenders.iter().copied();
    contenders.filter(|&name| name != GLIBC)
}

pub fn svg(results: &[Measured]) -> String {
    let rows = results.iter().flat_map(Measured::figures);
    let rows: Vec<Figures> = rows
        .filter(|figures| figures.row.kind == Kind::Time && !figures.row.targets.is_empty())
        .collect();
    let means = rows.iter().flat_map(|&figures| {
        others(figures).filter_map(move |contender| figures.geometric_mean(contender))
    });
    let axis = Axis::holding(means);
    let (mut bars, mut y) = (String::new(), TOP + 8.0);
    for &figures in &rows {
        bars += &text("work", LEFT - 14.0, y + 11.0, figures.row.title);
        for contender in others(figures) {
            let ends = [1.0, figures.geometric_mean(contender).unwrap_or(1.0)];
            let [base, end] = ends.map(|ratio| axis.place(ratio));
            let class = if contender == SOGRAFT {
                "sograft-value"
            } else {
                "value"
            };
            bars += &bar(contender, base.min(end), (end - base).abs(), y);
            bars += &text(
                class,
                base.max(end) + 5.0,
                y + 10.5,
                &figures.mean(contender),
            );
            y += LINE;
        }
        y += 12.0;
    }

    let title = "Speed as a multiple of glibc's (geometric means, logarithmic scale)";
    let mut body = text("title", 20.0, 28.0, title);
    for (index, contender) in others(rows[0]).enumerate() {
        let x = 20.0 + 115.0 * index as f64;
        body += &(bar(contender, x, 12.0, 41.0) + &text("key", x + 17.0, 51.5, contender));
    }
    for power in axis.low as i32..=axis.high as i32 {
        let ratio = 10f64.powi(power);
        let (x, class) = (axis.place(ratio), if power == 0 { GLIBC } else { "grid" });
        let label = if power == 0 {
            GLIBC
        } else {
            &format!("{ratio}×")
        };
        body += &format!("<path class=\"{class}\" d=\"M{x:.1} {TOP}V{y}\"/>\n");
        body += &text("tick", x, TOP - 6.0, label);
    }
    let height = y + 16.0;
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" \
         viewBox=\"0 0 {WIDTH} {height}\" role=\"img\">\n<title>{title}</title>\n\
         <style>{STYLE}</style>\n\
         <rect class=\"back\" x=\"0.5\" y=\"0.5\" width=\"{}\" height=\"{}\" rx=\"6\"/>\n\
         {body}{bars}</svg>\n",
        WIDTH - 1.0,
        height - 1.0,
    )
}
