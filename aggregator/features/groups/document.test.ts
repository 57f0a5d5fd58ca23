import { expect, test } from '@jest/globals';
import { GroupDefinition } from '../../../proto/generated/poolstat/v1/groups.js';
import { FULL_GROUP } from '../../../test/support/full-group.js';
import { FIELDS, fromMessage, readDefinition, toMessage } from './definition.js';
import { formatDocument, parseDocument } from './document.js';
import { Findings } from './findings.js';

const read = (source: string) => parseDocument(source, 'g.yaml').groups.map(({ definition }) => definition);
const withField = (lines: string) => `GroupName: a\nGroupType: Job\n${lines}\n`;

test('every field survives YAML, JSON and protobuf', () => {
  expect(Object.keys(FULL_GROUP)).toEqual(Object.keys(FIELDS));
  const whole = JSON.stringify([FULL_GROUP]);
  for (const format of ['yaml', 'json'] as const) {
    const document = formatDocument('default', 3, [FULL_GROUP], format);
    expect(document).not.toContain('\u0085');
    expect(JSON.stringify(read(document))).toBe(whole);
  }
  const message = GroupDefinition.decode(GroupDefinition.encode(toMessage(FULL_GROUP)).finish());
  expect(JSON.stringify([readDefinition(fromMessage(message), [], new Findings()).definition])).toBe(whole);
});

test.each([
  ['one group', 'GroupName: "007"\nGroupType: Job\nMaxComputeResource: 16ACU\nMaxGpuQuantity: 8\nGroupUsers: a,b'],
  [
    'typed loosely',
    'group_name: 007\ngroup-type: " JOB "\nmaxComputeResource: 16 acu\nMAXGPUQUANTITY: "8"\nGroupUsers: [a, b, a]\nRules:',
  ],
  [
    'with a BOM and CRLF',
    '\ufeff- GroupName: 007\r\n  GroupType: Job\r\n  MaxComputeResource: 16\r\n  MaxGpuQuantity: 8\r\n  GroupUsers: a, b,\r\n',
  ],
  [
    "an SDK's response, with a newer field",
    '{\n\t"headers": {},\n\t"body": {"requestId": "X", "groupsInfo": [{"groupName": "007", "groupType": "Job", "maxComputeResource": "16ACU", "maxGpuQuantity": 8, "groupUsers": "a,b", "newer": 1}]}}',
  ],
  [
    'merged, among empty documents',
    '---\n---\ngroups:\n- <<: {GroupType: Job, MaxComputeResource: 16ACU}\n  GroupName: 007\n  MaxGpuQuantity: 8\n  GroupUsers: a,b\n---\n',
  ],
])('%s', (_name, source) => {
  expect(read(source)).toEqual([
    { GroupName: '007', GroupType: 'Job', MaxComputeResource: '16ACU', MaxGpuQuantity: 8, GroupUsers: 'a,b' },
  ]);
});

test.each([
  ['', 'g.yaml holds no groups'],
  ['just words', 'g.yaml, line 1: expected groups'],
  ['```json\n{"GroupName": "a"}\n```', 'a Markdown fence'],
  ['// ours\n{\n"GroupName": "a"\n}', 'comments start with #'],
  ['- GroupName: a\n\tGroupType: Job', 'indented with tabs'],
  ['GroupName: a', 'line 1: GroupType: it is required'],
  ['- GroupName: a\n  GroupType: Job\n-\n', 'line 3: [1]'],
  ['GroupName: _a\nGroupType: Job', 'line 1: GroupName: "_a" is not a group name'],
  ['GroupName: a\nGroupType: Interactive\nEnableSpot: true', 'line 3: EnableSpot: it may be True only for a Job group'],
  ['{"RequestId": "X", "Code": "Throttling"}', 'a saved error response'],
  ['{\u201cGroupName\u201d: \u201ca\u201d}', 'curly quotes'],
  [
    withField('MaxComputeResorce: 16ACU'),
    'line 3: MaxComputeResorce: there is no such field; did you mean MaxComputeResource?',
  ],
  [withField('group_name: b'), 'line 3: group_name: GroupName is given twice'],
  [withField('__proto__: {a: 1}'), 'line 3: __proto__: there is no such field'],
  [withField('MaxComputeResource: 16GB'), 'line 3: MaxComputeResource: "16GB" is not an amount'],
  [withField('MaxComputeResource: 1.024ACU'), 'could mean thousands'],
  [withField('MaxGpuQuantity: -1'), 'not a whole number'],
  [withField('AutoStopInterval: 4m'), 'from 5m to 10080m'],
  [withField('AutoStopInterval: 30'), 'needs a unit'],
  [withField('CreateTime: 2025-02-30T00:00:00Z'), 'is not a time'],
  [withField('EngineParams: {id: 12345678901234567890}'), 'put it in quotes'],
  [withField('EngineParams: &a {again: *a}'), 'nested at most'],
  [
    withField('Rules:\n- TargetGroupName: b\n  QueryTime: 3m'),
    'line 5: Rules[0].QueryTime: "3m" is not a whole number',
  ],
  [withField('RayConfig: {UserDefinedRequirements: "a\\nb; rm x"}'), 'its line 2 holds the shell character ";"'],
  [withField(`RayConfig: {UserDefinedRequirements: "${'a\\n'.repeat(201)}"}`), 'at most 200 lines'],
  [`${withField('')}---\n${withField('Engine: x\nStatus: y')}`, /2 errors.*\n.*line 8: .*Status.*\n.*line 7: .*Engine/],
])('%j is refused', (source, message) => expect(() => read(source)).toThrow(message));

test("pip's own uses of shell characters pass", () => {
  const text = 'a>=1,<2; python_version < "3.12"\nb[x] @ git+https://example.com/b#egg=b&subdirectory=c  # $why';
  const [group] = read(
    JSON.stringify({ GroupName: 'a', GroupType: 'Job', RayConfig: { UserDefinedRequirements: text } }),
  );
  expect(group.RayConfig.UserDefinedRequirements).toBe(text);
});
