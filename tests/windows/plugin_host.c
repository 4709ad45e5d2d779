/* Loads plugin.c's DLL, and ends it in one way. Usage: plugin_host DLL unload|exit|ExitProcess */
#include <stdio.h>
#include <string.h>
#include <windows.h>

static void call(HMODULE plugin, const char *name) {
    ((void (*)(void))GetProcAddress(plugin, name))();
}

int main(int count, char **words) {
    HMODULE plugin = count == 3 ? LoadLibraryA(words[1]) : NULL;
    if (!plugin)
        return 2;
    call(plugin, "start");
    if (strcmp(words[2], "ExitProcess") == 0)
        ExitProcess(0);
    if (strcmp(words[2], "exit") == 0) {
        call(plugin, "finish_soon");
        return 0;
    }
    call(plugin, "finish");
    FreeLibrary(plugin);
    printf("loaded: plugin %d, clferry %d\n", GetModuleHandleA(words[1]) != NULL,
           GetModuleHandleA("clferry.dll") != NULL);
    return 0;
}
