// Clients that tie a server up. It prints "connected" when all are, and a line for each that is then
// answered or closed.
//
//     node crowd.js URL KIND COUNT
import { once } from 'node:events';
import { connect } from 'node:net';

const [address, kind, count] = process.argv.slice(2);
const url = new URL(address);
const request = `GET ${url.pathname}${url.search} HTTP/1.1\r\nHost: localhost\r\n`;

/** @type {Record<string, (socket: import('node:net').Socket) => void>} */
const KINDS = {
  idle: () => {},
  // Its headers never end.
  slow: (socket) => {
    socket.write(`${request}X-Slow: `);
    setInterval(() => socket.writable && socket.write('a'), 500);
  },
  // It never reads the reply.
  deaf: (socket) => socket.pause().write(`${request}\r\n`),
  patient: (socket) => socket.write(`${request}\r\n`),
};

for (let i = 0; i < Number(count); i++) {
  const socket = connect(Number(url.port), url.hostname);
  await once(socket, 'connect');
  socket.once('data', (data) => console.log(`status ${String(data).split(' ')[1]}`));
  socket.on('error', () => {}).on('close', () => console.log('closed'));
  KINDS[kind](socket);
}
console.log('connected');
setInterval(() => {}, 60e3);
