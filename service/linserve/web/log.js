export const Log = () => null;
