import { GroupDefinition } from '../../../proto/generated/poolstat/v1/groups.js';
import { DEFAULT_GROUP } from '../../model/policy.js';
import type { Findings, Path } from './findings.js';
import * as formats from './formats.js';
import { attempt, boolean, choice, integer, isObject, listOf, matching, type Reader, record, text } from './readers.js';

export interface PlanRule {
  StartCronExpression: string;
  EndCronExpression: string;
}

/** A group as DescribeDBResourceGroup has it. Only the fields that have a meaning here are typed. */
export interface Definition {
  GroupName: string;
  GroupType: string;
  MinComputeResource?: string;
  MaxComputeResource?: string;
  EnableSpot?: string;
  GroupUsers?: string;
  CreateTime?: string;
  UpdateTime?: string;
  Status?: string;
  Rules?: { GroupName?: string; QueryTime: string; TargetGroupName: string }[];
  AutoStopInterval?: string;
  MinGpuQuantity?: number;
  MaxGpuQuantity?: number;
  Classification?: string;
  GpuElasticPlan?: { Enabled?: boolean; Rules?: PlanRule[] };
  RayConfig?: {
    WorkerGroups?: { MinWorkerQuantity?: number; MaxWorkerQuantity?: number }[];
    UserDefinedRequirements?: string;
  };
  [descriptive: string]: unknown;
}

const GROUP_TYPES = ['Interactive', 'Job'];

const { acu, cron, digits, groupName, time } = formats;
const capacity = matching(/^\d+(\.\d+)?\s?([kmgtp]i?b?)?$/i, 'a size such as 100Gi');
const url = matching(/^[a-z][a-z\d+.-]*:\/\/\S+$/i, 'a URL such as http://ray.example.com');

const rayConfig = record({
  Category: choice('BASIC', 'HIGH_AVAILABILITY'),
  EnableUserEni: boolean,
  HeadSpecType: text,
  HeadSpec: text,
  HeadAllocateUnit: text,
  HeadDiskCapacity: capacity,
  RayClusterAddress: url,
  RayDashboardAddress: url,
  RayGrafanaAddress: url,
  RayServePublicAddress: matching(/^\S+:\d{1,5}$/, 'an address of the form HOST:PORT'),
  WorkerGroups: listOf(
    record({
      GroupName: text,
      AllocateUnit: text,
      WorkerSpecName: text,
      WorkerSpecType: choice('CPU', 'GPU'),
      WorkerDiskCapacity: capacity,
      MinWorkerQuantity: integer(),
      MaxWorkerQuantity: integer(),
    }),
    100,
  ),
  AppConfig: record({
    AppName: text,
    AppType: text,
    ImageSelector: record({ Image: text, InferenceEngine: text, LlmModel: text }),
  }),
  StorageMounts: listOf(
    record({ StorageId: integer(Number.MAX_SAFE_INTEGER), MountPath: text, StorageName: text }),
    100,
  ),
  UserDefinedRequirements: formats.requirements,
});

const atmConfig = record({
  InsertNodeSpec: acu,
  SelectNodeSpec: acu,
  StorageNodeSpec: acu,
  AuthNodeSpec: acu,
  InsertNodeNum: digits,
  SelectNodeNum: digits,
  StorageNodeNum: digits,
  AuthNodeNum: digits,
  SelectNodeCacheSize: digits,
  StorageNodeDiskSize: digits,
  StorageNodeDiskType: text,
});

const handOver = record({ GroupName: groupName, QueryTime: digits, TargetGroupName: groupName }, [
  'QueryTime',
  'TargetGroupName',
]);
const planRule = record({ StartCronExpression: cron, EndCronExpression: cron }, [
  'StartCronExpression',
  'EndCronExpression',
]);

/** GroupDefinition in groups.proto has the same fields. */
export const FIELDS = {
  GroupName: groupName,
  GroupType: choice(...GROUP_TYPES),
  MinComputeResource: acu,
  MaxComputeResource: acu,
  ElasticMinComputeResource: acu,
  ClusterSizeResource: text,
  ClusterMode: text,
  MinClusterCount: integer(),
  MaxClusterCount: integer(),
  RunningClusterCount: integer(),
  EnableSpot: formats.trueOrFalse,
  GroupUsers: formats.users,
  CreateTime: time,
  UpdateTime: time,
  Status: choice('Pending', 'Running', 'Scaling', 'Deleting', 'Deleted'),
  Rules: listOf(handOver, 100),
  Message: text,
  Engine: choice('AnalyticDB', 'SparkWarehouse'),
  EngineParams: formats.anyObject,
  AutoStopInterval: formats.autoStopInterval,
  SpecName: text,
  TargetResourceGroupName: text,
  MinGpuQuantity: integer(1_000_000),
  MaxGpuQuantity: integer(1_000_000),
  ScalePolicy: choice('AutoScaling', 'Disable', 'MultiCluster'),
  Classification: choice('SQL', 'SparkSQL', 'MultiCluster', 'AI'),
  GpuElasticPlan: record({ Enabled: boolean, Rules: listOf(planRule, 32) }),
  RayConfig: rayConfig,
  AtmConfig: atmConfig,
} satisfies Record<string, Reader>;

const group = record(FIELDS, ['GroupName', 'GroupType']);

/** A definition, and where in its source it stands. */
export interface Given {
  definition: Definition;
  path: Path;
}

/** What it returns is sound only if `findings` has no errors afterwards. */
export function readDefinition(data: unknown, path: Path, findings: Findings): Given {
  const definition = (attempt(group, data ?? {}, path, findings) ?? {}) as Definition;
  if (data === '') findings.error(path, 'it is empty');
  if (definition.EnableSpot === 'True' && definition.GroupType === 'Interactive') {
    findings.error([...path, 'EnableSpot'], 'it may be True only for a Job group');
  }
  return { definition, path };
}

export function sameName(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

export function acuOf(amount: string | undefined): number | undefined {
  return amount ? parseFloat(amount) : undefined;
}

export function usersOf({ GroupUsers }: Definition): string[] {
  return GroupUsers ? GroupUsers.split(',') : [];
}

/** The group that takes everyone else, until someone defines it. */
export function defaultDefinition(poolCreatedMs: number): Definition {
  const created = formats.formatTime(poolCreatedMs);
  return { GroupName: DEFAULT_GROUP, GroupType: 'Interactive', CreateTime: created, UpdateTime: created };
}

export function toMessage({ EngineParams, ...fields }: Definition): GroupDefinition {
  const camelCased = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(camelCased);
    if (!isObject(value)) return value;
    const entries = Object.entries(value).map(([key, member]) => [
      key[0]!.toLowerCase() + key.slice(1),
      camelCased(member),
    ]);
    return Object.fromEntries(entries);
  };
  return GroupDefinition.fromPartial({ ...(camelCased(fields) as object), engineParams: JSON.stringify(EngineParams) });
}

/** Data for `readDefinition`. Protobuf cannot tell an empty list from none, and none is the likelier. */
export function fromMessage(message: GroupDefinition): unknown {
  const withoutEmptyLists = (_key: string, member: unknown): unknown =>
    Array.isArray(member) && member.length === 0 ? undefined : member;
  return JSON.parse(JSON.stringify(message, withoutEmptyLists));
}
