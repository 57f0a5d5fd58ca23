import type { Context, Feature } from '../../core/context.js';
import type { Service } from '../../core/service.js';
import { jsonApiRoutes } from './json-api.js';
import { jsonMethods } from './methods.js';
import { pageRoutes } from './page.js';
import { sessionRoutes } from './session.js';

/** The dashboard, and the JSON API that it reads. */
export function webFeature(context: Context, services: Service[]): Feature {
  return { routes: [...pageRoutes(), ...sessionRoutes(context), ...jsonApiRoutes(context, jsonMethods(services))] };
}
