# Makes a manual page of a template, in which these lines stand for more:
#   @OPTIONS PROGRAM    the options in the --help of that program of the build tree
#   @COMMANDS PROGRAM   a section for each of its commands, with their options
#   @FILE PATH          a file of the source tree, as it is
#   @MARKDOWN PATH      a page of the manual, with each row of a table as an entry

function emit(line) { print line > output }

function escaped(text) {
  gsub(/\\/, "\\\\e", text)
  gsub(/-/, "\\-", text)
  return text ~ /^[.']/ ? "\\&" text : text
}

function read_help(program, arguments, lines,    command, count, line) {
  command = emulator " \"" build "/" program "\" " arguments " --help"
  while ((command | getline line) > 0) lines[++count] = line
  if (close(command) != 0 || !count) {
    print "cannot run " command > "/dev/stderr"
    exit 1
  }
  return count
}

# An entry starts near the margin, and its description follows after two blanks, in column 31, or on indented lines.
function options(program, arguments,    lines, count, i, line, hidden, text) {
  count = read_help(program, arguments, lines)
  for (i = 1; i <= count; i++) {
    line = lines[i]
    if (line !~ /^ +[^ ]/) continue
    match(line, /^ +/)
    text = substr(line, RLENGTH + 1)
    if (RLENGTH < 20) {
      if ((hidden = text ~ /^(-h, *--help|--version)/)) continue
      if (text !~ /  / && substr(line, 30) ~ /^ [^ ]+ /) text = substr(line, 3, 28) substr(line, 30)
      gsub(/, *--/, ", --", text)
      sub(/ REQUIRED/, "", text)
      match(text "  ", /  +/)
      emit(".TP\n\\fB" escaped(substr(text, 1, RSTART - 1)) "\\fR")
      text = substr(text, RSTART + RLENGTH)
    }
    sub(/ +$/, "", text)
    if (!hidden && text != "") emit(escaped(text))
  }
}

function commands(program,    lines, count, i, words, summary) {
  count = read_help(program, "", lines)
  for (i = 1; i <= count; i++) {
    if (lines[i] !~ /^  [a-z]/) continue
    split(lines[i], words, " ")
    summary = lines[i]
    sub(/^ +[^ ]+ +/, "", summary)
    emit(".SS " escaped(words[1]) "\n" escaped(toupper(substr(summary, 1, 1)) substr(summary, 2)) ".")
    options(program, words[1])
  }
}

function verbatim(path,    line) {
  emit(".nf")
  while ((getline line < (source "/" path)) > 0) emit(escaped(line))
  emit(".fi")
}

# Links keep their words, and code and bold text become bold.
function styled(text,    bold) {
  gsub(/\]\([^)]*\)|\[/, "", text)
  text = escaped(text)
  while (sub(/`|\*\*/, (bold = !bold) ? "\\fB" : "\\fR", text));
  return text
}

function table_row(line, headings,    cells, count, i) {
  count = split(substr(line, 3, length(line) - 4), cells, / \| /)
  emit(".TP\n" styled(cells[1]) "\n" styled(cells[2]))
  for (i = 3; i <= count; i++) emit(".br\n" styled(headings[i] ": " cells[i]))
}

function markdown(path,    line, last, headings, fenced) {
  for (last = "#"; (getline line < (source "/" path)) > 0; last = line == "" && last ~ /^#/ ? last : line) {
    if (line ~ /^```/) {
      emit((fenced = !fenced) ? ".PP\n.EX" : ".EE")
      continue
    }
    if (fenced) {
      emit(escaped(line))
      continue
    }
    if (last ~ /^    / && line !~ /^    /) emit(".EE")
    if (line == "" || line ~ /^(# |\|-)/) continue
    if (line ~ /^## /) emit(".SH " toupper(styled(substr(line, 4))))
    else if (line ~ /^\|/ && last !~ /^\|/) split(substr(line, 3, length(line) - 4), headings, / \| /)
    else if (line ~ /^\|/) table_row(line, headings)
    else if (line ~ /^    /) emit((last ~ /^    / ? "" : ".PP\n.EX\n") "    " escaped(substr(line, 5)))
    else emit((last == "" ? ".PP\n" : "") styled(line))
  }
}

$1 == "@MARKDOWN" { markdown($2); next }
$1 == "@OPTIONS" { options($2, ""); next }
$1 == "@COMMANDS" { commands($2); next }
$1 == "@FILE" { verbatim($2); next }
{ sub(/@VERSION@/, version); emit($0) }
