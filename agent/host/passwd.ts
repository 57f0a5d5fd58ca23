export interface UnixUser {
  name: string;
  home: string | undefined;
}

/** The user that a passwd file, or a line of one, gives a user id. Comments and NIS's `+` and `-` lines name nobody. */
export function userInPasswd(text: string | undefined, uid: number): UnixUser | undefined {
  const fields = new RegExp(`^[^:\\n#+-][^:\\n]*:[^:\\n]*:${uid}:.*`, 'm').exec(text ?? '')?.[0].split(':');
  return fields && { name: fields[0]!, home: fields[5] };
}
