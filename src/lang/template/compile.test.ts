import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ExpressionError } from '../expression/values.ts';
import { compileTemplate } from './compile.ts';
import { structOf } from './data.ts';

const data = structOf({
  Name: () => 'web.org.',
  Match: () => ['web', 'w', ''],
  Group: () => new Map(Object.entries({ b: 'ff', a: '10' })),
  Meta: (label) => `<${label}>`,
});
const run = (source) => compileTemplate(source)(data);

test.each([
  [
    '{{.Name}} {{ .Group.a }} {{ .Group.x }} {{ .Match }} {{ .Group }}',
    'web.org. 10 <no value> [web w ] map[a:10 b:ff]',
  ],
  ['a {{- /* }} */ -}} b {{- 1 }} {{ -1 -}} \n c', 'ab1 -1c'],
  [
    '{{ "}}\\x41" }}{{ `\\n` }} {{ \'a\' }} {{ 0x10 }} {{ 010 }} {{ 1.5 }} {{ true }}',
    '}}A\\n 97 16 8 1.5 true',
  ],
  ['{{ .Meta "a/b" }}{{ "c/d" | .Meta }}{{ ($).Name }}', '<a/b><c/d>web.org.'],
  ['{{ index .Match 1 }}{{ index .Group "x" }}{{ index .Match 0 1 }}{{ slice .Name 4 7 }}', 'w101org'],
  ['{{ .Name | len | printf "%03d" }} {{ len (slice .Match 1) }}', '008 2'],
  [
    '{{ if eq .Name "a" "web.org." }}1{{ else }}2{{ end }}{{ if index .Match 2 }}3{{ else if lt 1 2 }}4{{ end }}',
    '14',
  ],
  ['{{ with .Group.x }}1{{ else with .Group.a }}{{ . }}{{ $.Name }}{{ end }}', '10web.org.'],
  [
    '{{ range $i, $m := .Match }}{{ $i }}={{ $m }};{{ end }}{{ range $v := .Group }}{{ $v }}{{ end }}',
    '0=web;1=w;2=;10ff',
  ],
  [
    '{{ range 9 }}{{ if eq . 1 }}{{ continue }}{{ else if gt . 2 }}{{ break }}{{ end }}{{ . }}{{ end }}',
    '02',
  ],
  ['{{ range .Group.x }}1{{ else }}none{{ end }}', 'none'],
  ['{{ $a := 1 }}{{ if true }}{{ $a = 2 }}{{ $a := 3 }}{{ $a }}{{ end }}{{ $a }}', '32'],
  ['{{ or "" 0 "x" }} {{ and 1 0 (index .Match 9) }} {{ not .Match }} {{ ne 1 2 }}', 'x 0 false true'],
  [
    '{{ parseInt .Group.b 16 8 }} {{ parseInt "0b11" 0 0 }} {{ parseInt "ffffffffffffffff" 16 64 }}',
    '255 3 18446744073709551615',
  ],
  ['{{ printf "%x %#X %04b %+d %05d %c %%" 255 255 5 1 -42 65 }}', 'ff 0XFF 0101 +1 -0042 A %'],
  [
    '{{ printf "%q|%-4s|%4.2s|%x|%v|%.1f|%t" "a" "b" "cde" "ab" .Match 2.26 true }}',
    '"a"|b   |  cd|6162|[web w ]|2.3|true',
  ],
  ['{{ printf "%[2]s%[1]s" "a" "b" }} {{ print 1 2 "a" 3 }} {{ println "a" 1 }}', 'ba 1 2a3 a 1\n'],
  ['{{ urlquery "a b/é" }} {{ html "<\'" }} {{ js "\'<" }}', "a+b%2F%C3%A9 &lt;&#39; \\'\\u003C"],
  [
    '{{ template "t" .Name }}{{ define "t" }}[{{ $ }}]{{ end }}{{ block "u" 1 }}{{ . }}{{ end }}',
    '[web.org.]1',
  ],
])('%s', (source, result) => {
  expect(run(source)).toBe(result);
});

test.each([
  ['{{ .Name', 'never closed'],
  ['{{ }}', 'a command is missing'],
  ['{{ if 1 }}', 'if has no {{ end }}'],
  ['{{ end }}', 'ends nothing'],
  ['{{ break }}', 'in a range'],
  ['{{ toUpper .Name }}', '"toUpper" is not a function'],
  ['{{ if 1 }}{{ $a := 1 }}{{ end }}{{ $a }}', 'not defined'],
  ['{{ if 1 }}'.repeat(40), 'more than 32 deep'],
  [`{{ ${'('.repeat(4000)} }}`, 'more than 32 deep'],
  ['a'.repeat(10_001), 'longer than 10000'],
])('refuses %# before any query', (source, problem) => {
  expect(() => compileTemplate(source)).toThrow(problem);
});

test.each([
  ['{{ .Nmae }}', 'no field or method Nmae'],
  ['{{ .constructor }}', 'no field or method'],
  ['{{ index .Match 3 }}', 'out of range'],
  ['{{ eq .Name 1 }}', 'cannot compare string with int'],
  ['{{ parseInt "100" 16 8 }}', 'does not fit in 8 bits'],
  ['{{ parseInt "" 10 8 }}', 'not a number'],
  ['{{ printf "%d" .Name }}', 'cannot apply %d to string'],
  ['{{ printf "%999999999s" "" }}', 'at most 1000'],
  ['{{ range 99999999999 }}{{ end }}', 'steps'],
  ['{{ $a := "a" }}{{ range 99 }}{{ $a = print $a $a }}{{ end }}', 'steps'],
  ['{{ block "t" . }}{{ template "t" }}{{ end }}', 'more than 32 deep'],
])('%s fails when it runs', (source, problem) => {
  expect(() => run(source)).toThrow(problem);
});

test('any template gives text or an ExpressionError', () => {
  const words =
    `if else range with end template block break . $ $a := = , | ( ) .Name .Match .Group .Meta 0 -1 09
    1.5 0x '' "%s" "%5.[9]d" "%c" nil index slice len eq lt printf parseInt and /* */ - " }} {{`.split(/\s+/);
  const action = fc.array(fc.constantFrom(...words), { minLength: 1, maxLength: 4 });
  const property = fc.property(action, fc.constantFrom('', '{{ end }}'), (parts, ending) => {
    const source = `{{ ${parts.join(' ')} }}${ending}`;
    try {
      expect(run(source)).not.toContain('undefined');
    } catch (error) {
      expect(error, source).toBeInstanceOf(ExpressionError);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 8000 });
});

test.each([
  ['len', 'cannot take 0 arguments'],
  ['1 2', 'takes no argument'],
  ['call .Name', 'a function'],
])('{{ %s }} is reported, and fails only where it runs', (command, problem) => {
  const flaws = [];
  const render = compileTemplate(`{{ if . }}{{ ${command} }}{{ end }}a`, (flaw) => flaws.push(flaw));
  expect(flaws).toEqual([expect.stringContaining(problem)]);
  expect(render(false)).toBe('a');
  expect(() => render(true)).toThrow(problem);
});
