// Plays its arguments to the tools of the stand-in SDK; see stand_in_sdk.c.
int stand_in_replay(char** words);

int main(int count, char** words) { return count > 0 ? stand_in_replay(words + 1) : 2; }
