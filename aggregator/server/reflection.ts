import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { BinaryReader } from '@bufbuild/protobuf/wire';
import type { Server } from '@grpc/grpc-js';
import { ReflectionService } from '@grpc/reflection';
import { PACKAGE_ROOT } from '../../common/package-info.js';

/** The files of a FileDescriptorSet, which has that one repeated field. */
function descriptorsIn(name: string): Buffer[] {
  const reader = new BinaryReader(readFileSync(join(PACKAGE_ROOT, 'dist/proto', name)));
  const files: Buffer[] = [];
  while (reader.pos < reader.len) {
    reader.tag();
    files.push(Buffer.from(reader.bytes()));
  }
  return files;
}

/** Serves the descriptors that buf built. Those that proto-loader makes get map fields wrong, and grpcurl refuses them. */
export function addReflection(server: Server): void {
  const fileDescriptorProtos = ['descriptors.binpb', 'health.binpb'].flatMap(descriptorsIn);
  type Definitions = ConstructorParameters<typeof ReflectionService>[0];
  new ReflectionService({ all: { fileDescriptorProtos } } as unknown as Definitions).addToServer(server);
}
