#pragma once

#include <string_view>

namespace rdma_probe::report {

// Nothing depends on hue: the shades s0 to s5 only get darker, and every state also has a word or a sign.
inline constexpr std::string_view page_style = R"css(
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact }
body { font: 14px/1.45 system-ui, sans-serif; color: #1b2430; background: #fff; max-width: 1240px; margin: 0 auto;
  padding: 20px 24px; overflow-wrap: anywhere }
header { border-left: 10px solid var(--tone); background: #f4f6f9; padding: 12px 18px }
.healthy { --tone: #0b6e4f } .faulty { --tone: #b3261e } .untested { --tone: #7a5c00 }
h1 { margin: 0; font-size: 26px; color: var(--tone) }
h2 { font-size: 18px; margin: 22px 0 8px; padding-bottom: 3px; border-bottom: 1px solid #d5dbe3 }
p, ul, ol { margin: 4px 0 } ul, ol { padding-left: 26px } li { margin: 2px 0 } li li { color: #4a5566 }
code { font: 13px ui-monospace, monospace; background: #eef1f5; padding: 2px 6px; user-select: all;
  word-break: break-all }
summary { cursor: pointer; margin: 8px 0; color: #17497d }
footer, .key { color: #4a5566; font-size: 13px } footer { margin-top: 28px }
.row { display: flex; flex-wrap: wrap; gap: 8px 32px; align-items: flex-start }
.scroll { overflow-x: auto; max-width: 100% }
.block { content-visibility: auto; contain-intrinsic-size: auto 1600px }
table { border-collapse: collapse; margin: 6px 0; font-variant-numeric: tabular-nums }
caption, figcaption { text-align: left; font-weight: 600; padding: 4px 0 }
th, td { padding: 2px 9px; text-align: right; white-space: nowrap }
th { font-weight: 600; color: #4a5566 } thead th { border-bottom: 1px solid #9aa5b4; vertical-align: bottom }
th small { display: block; font-weight: 400 } .text, .heat tbody th { text-align: left }
table:not(.heat) tbody tr:nth-child(even) { background: #f4f6f9 }
.heat caption { white-space: nowrap } .heat td { border: 1px solid #fff; min-width: 58px }
.key span { display: inline-block; padding: 1px 8px; margin: 2px 0; color: #1b2430 }
.s0 { --shade: #edf3fa } .s1 { --shade: #c9dcf0 } .s2 { --shade: #96bbe0 }
.s3 { --shade: #3d74b0 } .s4 { --shade: #1f4d83 } .s5, .failed { --shade: #0a2342 }
.s0, .s1, .s2, .s3, .s4, .s5 { background: var(--shade) } path { fill: var(--shade, none) }
.s3, .s4, .s5, .key .s3, .key .s4, .key .s5 { color: #fff }
td.failed, span.failed { background: repeating-linear-gradient(135deg, #fff 0 4px, #d3d8df 4px 6px) }
.fault, .matched { font-weight: 700 } .fault { outline: 3px solid #e4572e; outline-offset: -3px }
.matched { outline: 2px solid #1b2430; outline-offset: -2px }
figure { margin: 6px 0; max-width: 100% }
svg { max-width: 100%; height: auto; font-size: 12px } svg text { fill: #1b2430 }
.grid { stroke: #dde2e9 } .whisker { stroke: #17497d; stroke-width: 1.5 } .bar { fill: #3d74b0 }
.curve { fill: none; stroke-width: 2 } .ring { fill: none; stroke: #e4572e; stroke-width: 1.5 }
.switch { fill: #edf3fa; stroke: #4a5566 } .strong { font-weight: 700 } .cable { stroke: #9aa5b4; stroke-width: 4 }
.trend { fill: none; stroke: #17497d; stroke-width: 2 } .trends td, .trends th { text-align: left; vertical-align: middle }
.event { fill: none; stroke: #e4572e; stroke-width: 2; pointer-events: all }
.bad-cable { stroke: #e4572e; stroke-width: 3; stroke-dasharray: 7 4 }
)css";

}  // namespace rdma_probe::report
