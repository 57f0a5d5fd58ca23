#!/usr/bin/env node
import { tuneV8BeforeLoading } from './v8-flags.js';

tuneV8BeforeLoading();
// A plain import would be loaded before the line above has run.
await import('./program.js');
