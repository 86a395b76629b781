#pragma once

#include <string_view>

namespace rdma_probe::report {

// Nothing depends on hue: the shades s0 to s4 only get darker, and every state also has a word or a sign.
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
  overflow-wrap: anywhere }
summary { cursor: pointer; margin: 8px 0; color: #17497d }
footer, .key { color: #4a5566; font-size: 13px } footer { margin-top: 28px }
.row { display: flex; flex-wrap: wrap; gap: 8px 32px; align-items: flex-start }
.scroll { overflow-x: auto; max-width: 100%; background: linear-gradient(#fff, #fff) right / 24px 100% no-repeat local,
  linear-gradient(to left, #9aa5b4, #fff) right / 12px 100% no-repeat }
.block { content-visibility: auto; contain-intrinsic-size: auto 1600px }
table { border-collapse: collapse; margin: 6px 0; font-variant-numeric: tabular-nums }
caption, figcaption { text-align: left; font-weight: 600; padding: 4px 0 }
th, td { padding: 2px 9px; text-align: right; white-space: nowrap }
th { font-weight: 600; color: #4a5566 } thead th { border-bottom: 1px solid #9aa5b4; vertical-align: bottom }
th small { display: block; font-weight: 400 } .text, .heat tbody th { text-align: left }
.facts th, .facts td { text-align: left; white-space: normal; vertical-align: top }
.facts th { font-weight: 400; white-space: nowrap } .row .facts { flex: 0 1 370px }
header .facts { margin-bottom: 0 } header .facts th { padding-left: 0 }
.finding { border-left: 3px solid #9aa5b4; margin: 14px 0; padding-left: 12px }
#findings .finding { border-color: #b3261e } .finding h3 { font-size: 15px; margin: 0 }
.finding h3 span { font-weight: 400 } .finding ul { color: #4a5566 }
table:not(.heat) tbody tr:nth-child(even) { background: #f4f6f9 }
.heat caption { white-space: nowrap } .heat td { border: 1px solid #fff; min-width: 58px }
.key span { display: inline-block; padding: 1px 8px; margin: 2px 0; color: #1b2430 }
.s0 { --shade: #edf3fa } .s1 { --shade: #c9dcf0 } .s2 { --shade: #96bbe0 }
.s3 { --shade: #3d74b0 } .s4, .failed { --shade: #0a2342 }
.s0, .s1, .s2, .s3, .s4 { background: var(--shade) } path { fill: var(--shade, none) }
.s3, .s4, .key .s3, .key .s4 { color: #fff }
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
@media screen and (max-width: 600px) {
  body { padding: 12px } header { padding: 10px 12px } .scroll caption { max-width: 90vw; white-space: normal }
  .scroll table { font-size: 12px } .scroll th, .scroll td { padding: 2px 4px }
  thead th { white-space: normal; overflow-wrap: normal }
}
@media print {
  body { font-size: 12px; max-width: none; padding: 0 } svg { min-width: 0 !important }
  .scroll { overflow: visible; background: none } .block { content-visibility: visible }
  #results table { font-size: 9px } th, td { padding: 1px 4px } .text { white-space: normal; overflow-wrap: normal }
  h2, caption, summary { break-after: avoid } .finding, .facts, figure, tr { break-inside: avoid }
  section:not(#findings, #results) { break-inside: avoid } .row .facts { flex-basis: 320px }
  :is(#findings, #warnings, #inventory, #timeline) ::details-content { content-visibility: visible }
}
)css";

}  // namespace rdma_probe::report
