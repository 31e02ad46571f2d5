export interface AdminFlags {
  readonly adminUrl: string;
  readonly json?: boolean;
}

export const ADMIN_URL_DEFAULT = 'http://127.0.0.1:8080';
