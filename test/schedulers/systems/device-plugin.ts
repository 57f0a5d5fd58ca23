import { once } from 'node:events';
import { connect, createServer, type Http2Session } from 'node:http2';
import { connect as connectSocket } from 'node:net';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { onCleanup } from '../../support/cleanup.js';

const FOLDER = '/var/lib/kubelet/device-plugins';

/** A protobuf message of strings and messages, by field number. */
function message(...fields: [number, string | Uint8Array][]): Uint8Array {
  const writer = new BinaryWriter();
  for (const [number, value] of fields) writer.tag(number, WireType.LengthDelimited).bytes(Buffer.from(value));
  return writer.finish();
}

function frame(body: Uint8Array): Buffer {
  const header = Buffer.alloc(5);
  header.writeUInt32BE(body.length, 1);
  return Buffer.concat([header, body]);
}

/**
 * Offers made-up devices to the real kubelet, which then hands them to pods as it would a vendor's.
 * `answers` are the variables for the containers, in the order in which the kubelet asks.
 */
export async function offerDevices(
  resource: string,
  ids: string[],
  answers: Record<string, string>[] = [],
): Promise<void> {
  const left = [...answers];
  const nextAnswer = () =>
    message(
      ...Object.entries(left.shift() ?? {}).map(([name, value]): [number, Uint8Array] => [
        1,
        message([1, name], [2, value]),
      ]),
    );
  const socket = `${resource.replace(/\W/g, '-')}.sock`;
  const sessions: Http2Session[] = [];
  const server = createServer().on('session', (session) => sessions.push(session));
  server.on('stream', (stream, headers) => {
    stream.on('error', () => undefined).resume();
    stream.respond({ ':status': 200, 'content-type': 'application/grpc' }, { waitForTrailers: true });
    stream.on('wantTrailers', () => stream.sendTrailers({ 'grpc-status': '0' }));
    if (headers[':path'].endsWith('/ListAndWatch')) {
      stream.write(frame(message(...ids.map((id): [number, Uint8Array] => [1, message([1, id], [2, 'Healthy'])]))));
    } else stream.end(frame(headers[':path'].endsWith('/Allocate') ? message([1, nextAnswer()]) : message()));
  });
  await once(server.listen(`${FOLDER}/${socket}`), 'listening');
  const kubelet = connect('http://localhost', { createConnection: () => connectSocket(`${FOLDER}/kubelet.sock`) });
  sessions.push(kubelet.on('error', () => undefined));
  onCleanup(() => (server.close(), sessions.forEach((session) => session.destroy())));
  const headers = { ':method': 'POST', ':path': '/v1beta1.Registration/Register', 'content-type': 'application/grpc' };
  const request = kubelet.request({ ...headers, te: 'trailers' });
  await once(request.end(frame(message([1, 'v1beta1'], [2, socket], [3, resource]))).resume(), 'end');
}
