//! The comparison as bars.

const ROW: usize = 18;
const LEFT: f64 = 230.0;
const LONGEST: f64 = 440.0;

/// Each group is a workload, with each contender's CPU as a multiple of sinkd's.
pub fn draw(groups: &[(&str, Vec<(&str, f64)>)]) -> String {
    let most = groups.iter().flat_map(|(_, bars)| bars).map(|bar| bar.1).fold(1.0, f64::max);
    let (mut y, mut body) = (2 * ROW, String::new());
    for (workload, bars) in groups {
        body += &format!("<text x='10' y='{}' font-weight='bold'>{workload}</text>\n", y + 12);
        for (name, multiple) in bars {
            let (width, baseline) = (multiple / most * LONGEST, y + 12);
            let colour = if name.starts_with("sinkd") { "#1f6feb" } else { "#9aa4af" };
            body += &format!(
                "<text x='{}' y='{baseline}' text-anchor='end'>{name}</text>\
                 <rect x='{LEFT}' y='{y}' width='{width:.0}' height='15' fill='{colour}'/>\
                 <text x='{:.0}' y='{baseline}'>{multiple:.2}</text>\n",
                LEFT - 8.0,
                LEFT + width + 6.0
            );
            y += ROW;
        }
        y += ROW / 2;
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{y}' font-family='sans-serif' font-size='12'>\n\
         <rect width='720' height='{y}' fill='white'/>\n\
         <text x='10' y='20' font-size='14'>CPU for each row, as a multiple of sinkd's. Shorter is cheaper. Snowflake is emulated.</text>\n\
         {body}</svg>\n"
    )
}
